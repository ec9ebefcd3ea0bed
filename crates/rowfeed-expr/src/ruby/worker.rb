# Runs one block for rowfeed: a line of JSON in, a line of JSON out. wire.rs is the other end.

require "json"
require "time"

# What Fluentd has loaded, and so what blocks use without asking.
{ Base64: "base64", Digest: "digest", SecureRandom: "securerandom", Set: "set", Socket: "socket",
  URI: "uri" }.each { |name, library| Object.autoload(name, library) }

module Rowfeed
  MAX_CALL_SECONDS = 60
  MAX_REPLY_BYTES = 64 << 20

  # A row's values, which can also be read by their columns' names.
  module Named
    attr_accessor :names

    def [](key, *rest)
      key.is_a?(String) ? names.rindex(key)&.then { |index| super(index) } : super
    end
  end

  class << self
    def serve
      requests, replies = $stdin.dup.binmode, $stdout.dup.binmode
      replies.sync = true
      $stdin.reopen(File::NULL)
      $stdout.reopen($stderr).sync = true
      # A service manager signals every process at once, and rowfeed still has a batch to finish.
      %w[INT TERM HUP].each { |signal| trap(signal) {} }
      Process.setproctitle("rowfeed ruby worker")
      watch

      begin
        @block = eval("lambda #{read(requests.gets)}\n", TOPLEVEL_BINDING, "block")
      rescue ScriptError, StandardError => error
        return replies.write("\nrowfeed worker: #{describe(error)}\n")
      end
      replies.write("\nrowfeed worker: ready\n")
      requests.each_line { |request| replies.write(answer(request), "\n") }
    end

    private

    # A block that never returns would not notice that its input has closed.
    def watch
      parent = Process.ppid
      Thread.new do
        while Process.ppid == parent
          sleep 0.5
          next unless @ticks && (@ticks += 1) > 2 * MAX_CALL_SECONDS

          warn "a Ruby block has not returned in #{MAX_CALL_SECONDS} seconds"
          break
        end
        exit!(1)
      end
    end

    def read(line)
      JSON.parse(line.force_encoding(Encoding::UTF_8), max_nesting: false)
    end

    def answer(request)
      @ticks = 0
      wanted, *args = read(request)
      result = @block.call(*fit(args.map { |arg| decode(*arg) }))
      reply = JSON.generate(wanted == "texts" ? ["json", texts(result)] : encode(result), max_nesting: 101)
      raise RangeError, "the result is longer than 64 MiB" if reply.bytesize > MAX_REPLY_BYTES

      reply
    rescue Exception => error
      JSON.generate(["raised", describe(error)])
    ensure
      @ticks = nil
    end

    def fit(args)
      @kinds ||= @block.parameters.map(&:first)
      required = @kinds.count(:req)
      args = args.first(required + @kinds.count(:opt)) unless @kinds.include?(:rest)
      args.fill(nil, args.size...required)
    end

    def decode(kind, payload)
      case kind
      when "json" then payload
      when "float" then [payload].pack("H*").unpack1("G")
      when "bytes" then [payload].pack("H*")
      when "time" then Time.at(*payload.divmod(1_000_000_000), :nsec)
      when "hash" then payload.to_h { |name, value| [name, decode(*value)] }
      when "names" then payload.map(&:first)
      when "row"
        row = payload.map { |_, value| decode(*value) }.extend(Named)
        row.tap { row.names = payload.map(&:first) }
      end
    end

    def encode(value)
      case value
      when Float then ["float", [value].pack("G").unpack1("H*")]
      when Time then ["time", (value.to_i * 1_000_000_000 + value.nsec).to_s]
      when String
        text = utf8(value)
        text.valid_encoding? ? ["json", text] : ["bytes", value.unpack1("H*")]
      else ["json", value]
      end
    end

    def texts(values)
      raise TypeError, "no implicit conversion of #{values&.class || "nil"} into Array" unless values.is_a?(Array)

      values.map do |value|
        next if value.nil?

        utf8(value.to_s).tap { |text| raise EncodingError, "a String is not UTF-8" unless text.valid_encoding? }
      end
    end

    def utf8(text)
      text.encoding == Encoding::BINARY ? text.dup.force_encoding(Encoding::UTF_8) : text.encode(Encoding::UTF_8)
    end

    def describe(error)
      message = error.message.dup.force_encoding(Encoding::UTF_8).scrub
      "#{error.class}: #{message[/.*/][0, 300]}"
    end
  end
end

Rowfeed.serve
