//! Throwaway certificates.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A certificate, or a chain of them, and its key, in PEM form.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// A root that signs certificates.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut request = request(name, &[]);
        request.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(request, KeyPair::generate().unwrap()).unwrap())
    }

    /// Its own certificate, in PEM form.
    pub fn root(&self) -> String {
        self.0.pem()
    }

    /// Signs a certificate for a user or server, with `hosts` as its alternative names.
    pub fn issue(&self, common_name: &str, hosts: &[&str]) -> Identity {
        let key = KeyPair::generate().unwrap();
        let certificate = request(common_name, hosts).signed_by(&key, &self.0).unwrap();
        Identity { certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

fn request(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut request = CertificateParams::new(hosts).unwrap();
    request.distinguished_name.push(DnType::CommonName, common_name);
    request
}
