//! The flags of sources that senders connect to.

use clap::Args;
use rowfeed_model::job::{Job, ListenTls};

use super::set;

#[derive(Args)]
#[command(next_help_heading = "Listeners (forward:// and webhook://)")]
pub struct ListenFlags {
    #[command(flatten)]
    spool: SpoolFlags,
    /// forward: senders must know this key. Prefer $ROWFEED_SHARED_KEY, which `ps` does not show
    #[arg(long, value_name = "KEY")]
    shared_key: Option<String>,
    /// webhook: requests must carry this bearer token. Prefer $ROWFEED_TOKEN
    #[arg(long)]
    token: Option<String>,
    /// Accept only TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<String>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<String>,
}

#[derive(Args)]
pub struct SpoolFlags {
    /// Where events wait on disk until they are loaded [default: $XDG_STATE_HOME/rowfeed]
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<String>,
    /// How much may wait there before senders are held back, such as 500M [default: 4G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    spool_size: Option<u64>,
}

impl ListenFlags {
    pub fn amend(&self, job: &mut Job) {
        self.spool.amend(job);
        set(&mut job.listen.shared_key, &self.shared_key);
        set(&mut job.listen.token, &self.token);
        if let Some((certificate, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) {
            let client_ca = job.listen.tls.take().and_then(|tls| tls.client_ca);
            job.listen.tls = Some(ListenTls { certificate, key, client_ca });
        }
    }
}

impl SpoolFlags {
    pub fn amend(&self, job: &mut Job) {
        set(&mut job.state_dir, &self.state_dir);
        set(&mut job.listen.spool_bytes, &self.spool_size);
    }
}

/// `K`, `KB` and `KiB` all mean 1024, as they do in Fluentd.
fn size(text: &str) -> Result<u64, &'static str> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let count = text.strip_suffix(unit).and_then(|digits| digits.parse::<u64>().ok());
    let unit = unit.trim().to_lowercase();
    let letter = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(&unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == letter);
    let bytes = count.zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.filter(|&bytes| bytes > 0).ok_or("write a whole number of bytes, or of K, M, G or T")
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_exactly_or_refused() {
        for (text, bytes) in [("512", 512), ("2k", 2048), ("500 MB", 500 << 20), ("4GiB", 4 << 30)]
        {
            assert_eq!(super::size(text), Ok(bytes));
        }
        for text in ["", "G", "0", "1.5G", "-1", "4X", "99999999999T"] {
            assert!(super::size(text).is_err(), "{text}");
        }
    }
}
