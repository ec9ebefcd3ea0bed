# Reads `[records, blocks]`, and prints what each block makes of each record, a line each.

require "json"
require "time"

records, blocks = JSON.parse($stdin.read)
blocks.each do |source|
  block = eval("lambda #{source}")
  records.each do |text|
    record = JSON.parse(text)
    puts JSON.generate([block.call(record, *record.values_at("a", "b"))])
  rescue StandardError, NoMemoryError => error
    puts error.class
  end
end
