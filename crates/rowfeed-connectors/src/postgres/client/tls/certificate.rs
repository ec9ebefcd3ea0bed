//! Reads certificates, including the X.509 v1 ones that rustls will not.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc5912;
use x509_cert::der::{self, Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

type Result<T> = std::result::Result<T, CertificateError>;

pub fn parse(der: &[u8]) -> Result<Certificate> {
    Certificate::from_der(der).map_err(bad_encoding)
}

pub fn public_key(der: &[u8]) -> Result<SubjectPublicKeyInfoDer<'static>> {
    let key = parse(der)?.tbs_certificate().subject_public_key_info().to_der();
    key.map(Into::into).map_err(bad_encoding)
}

/// What SCRAM binds to (RFC 5929): the certificate's digest, by the hash that signed it.
pub fn end_point_hash(der: &[u8]) -> Option<Vec<u8>> {
    use rfc5912::*;
    const ECDSA_WITH_SHA_1: der::oid::ObjectIdentifier =
        der::oid::ObjectIdentifier::new_unwrap("1.2.840.10045.4.1");
    Some(match parse(der).ok()?.signature_algorithm().oid {
        MD_5_WITH_RSA_ENCRYPTION
        | SHA_1_WITH_RSA_ENCRYPTION
        | ECDSA_WITH_SHA_1
        | SHA_256_WITH_RSA_ENCRYPTION
        | ECDSA_WITH_SHA_256 => Sha256::digest(der).to_vec(),
        SHA_224_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_224 => Sha224::digest(der).to_vec(),
        SHA_384_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_384 => Sha384::digest(der).to_vec(),
        SHA_512_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_512 => Sha512::digest(der).to_vec(),
        _ => return None,
    })
}

pub fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<()> {
    let validity = certificate.tbs_certificate().validity();
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// Whether `signer`'s key made `signature`, by one of `algorithms`.
pub fn has_signed<'a>(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    algorithms: impl IntoIterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
) -> bool {
    let key = signer.tbs_certificate().subject_public_key_info();
    let (Some(kind), Some(key)) = (contents(&key.algorithm), key.subject_public_key.as_bytes())
    else {
        return false;
    };
    algorithms.into_iter().any(|algorithm| {
        *algorithm.public_key_alg_id() == kind
            && algorithm.verify_signature(key, message, signature).is_ok()
    })
}

/// Whether `issuer` signed `subject`. Whether it had the right to is the caller's question.
pub fn has_issued(
    issuer: &Certificate,
    subject: &Certificate,
    algorithms: &[&'static dyn SignatureVerificationAlgorithm],
) -> bool {
    let body = subject.tbs_certificate();
    let parts = (body.to_der(), subject.signature().as_bytes(), contents(body.signature()));
    let (Ok(message), Some(signature), Some(kind)) = parts else { return false };
    let algorithms = algorithms.iter().filter(|algorithm| *algorithm.signature_alg_id() == kind);
    body.issuer() == issuer.tbs_certificate().subject()
        && has_signed(issuer, &message, signature, algorithms)
}

/// The names to compare `host` with. As in libpq, the common name counts only if there is no
/// alternative name of the host's kind.
pub fn names(certificate: &Certificate, host: &str, with_common_name: bool) -> Result<Vec<String>> {
    let body = certificate.tbs_certificate();
    let alternatives = body.get_extension::<SubjectAltName>().map_err(bad_encoding)?;
    let (mut domains, mut addresses) = (Vec::new(), Vec::new());
    for name in alternatives.into_iter().flat_map(|(_, names)| names.0) {
        match name {
            GeneralName::DnsName(name) => domains.push(name.to_string()),
            GeneralName::IpAddress(octets) => {
                let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
                let v6 = <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from);
                addresses.push(v4.or(v6).map_err(|_| CertificateError::BadEncoding)?.to_string());
            }
            _ => {}
        }
    }
    let of_its_kind = if host.parse::<IpAddr>().is_ok() { &addresses } else { &domains };
    if with_common_name && of_its_kind.is_empty() {
        let common_name = body.subject().common_name().map_err(bad_encoding)?;
        domains.extend(common_name.map(|name| name.value().into_owned()));
    }
    domains.append(&mut addresses);
    Ok(domains)
}

/// Whether `name` covers `host`. A leading `*` stands for exactly one label of a host name.
pub fn covers(name: &str, host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return name.parse() == Ok(address);
    }
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

/// A value's encoding without its tag and length, which is how rustls names algorithms.
fn contents(value: &impl EncodeValue) -> Option<Vec<u8>> {
    let mut buffer = [0; 128];
    let mut writer = der::SliceWriter::new(&mut buffer);
    value.encode_value(&mut writer).ok()?;
    writer.finish().ok().map(<[u8]>::to_vec)
}

fn bad_encoding(_: der::Error) -> CertificateError {
    CertificateError::BadEncoding
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_covers_one_label_and_no_address() {
        assert!(covers("*.example.com", "DB.Example.com"));
        assert!(covers("::1", "0:0:0:0:0:0:0:1"));
        for host in ["example.com", "a.b.example.com", ".example.com", "db.example.com.evil"] {
            assert!(!covers("*.example.com", host), "{host}");
        }
        assert!(!covers("*.0.0.1", "127.0.0.1"));
    }
}
