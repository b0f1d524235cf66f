//! Which servers are trusted.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use rustls_platform_verifier::Verifier as SystemVerifier;

use crate::crypto;

/// The servers that a client talks to. A list holds authorities, or a server's own certificate.
#[derive(Debug)]
pub enum Trust {
    /// Those of the system's authorities, and those of the list.
    SystemAnd(Vec<CertificateDer<'static>>),
    /// Those of the list.
    Only(Vec<CertificateDer<'static>>),
    /// Those of the list, whichever host their certificate names.
    OnlyWithAnyName(Vec<CertificateDer<'static>>),
    /// Any server, so TLS only encrypts.
    Anyone,
}

impl Trust {
    /// Fails if the system's authorities are needed and there are none.
    pub fn client_config(self) -> Result<ClientConfig, Error> {
        let crypto = crypto();
        let system = match &self {
            Self::SystemAnd(listed) => {
                Some(SystemVerifier::new_with_extra_roots(listed.clone(), crypto.clone())?)
            }
            _ => None,
        };
        let algorithms = crypto.signature_verification_algorithms;
        Ok(ClientConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                trust: self,
                system,
                algorithms,
            }))
            .with_no_client_auth())
    }
}

/// Whether a server's certificate was refused for being an authority's, which is how
/// `openssl req -x509` marks a self-signed one.
pub fn is_marked_as_authority(fault: &CertificateError) -> bool {
    is_named(fault, "CaUsedAsEndEntity")
}

/// For a fault that rustls has no variant for, it passes on the name that webpki gives it.
fn is_named(fault: &CertificateError, name: &str) -> bool {
    matches!(fault, CertificateError::Other(other) if other.to_string() == name)
}

/// Before OpenSSL 3.2, `openssl x509 -req` writes version 1 unless it is given an extension. rustls
/// cannot check a handshake with such a certificate, whoever is trusted.
fn parse<'a>(certificate: &'a CertificateDer<'a>) -> Result<ParsedCertificate<'a>, Error> {
    ParsedCertificate::try_from(certificate).map_err(|error| match error {
        Error::InvalidCertificate(fault) if is_named(&fault, "UnsupportedCertVersion") => {
            let advice = "its certificate is older than X.509 version 3; issue a new one that has a `subjectAltName`";
            Error::Other(OtherError(Arc::new(io::Error::other(advice))))
        }
        error => error,
    })
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    system: Option<SystemVerifier>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// For a certificate that needs no signer. webpki checks dates only as the first step of a
    /// search for one, so the faults that it finds after that step are excused.
    fn check_dates(&self, certificate: &ParsedCertificate<'_>, now: UnixTime) -> Result<(), Error> {
        let (no_roots, all) = (RootCertStore::empty(), self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(certificate, &no_roots, &[], now, all) {
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => Ok(()),
            Err(Error::InvalidCertificate(fault)) if is_marked_as_authority(&fault) => Ok(()),
            verdict => verdict,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = parse(presented)?;
        let (Trust::SystemAnd(listed) | Trust::Only(listed) | Trust::OnlyWithAnyName(listed)) =
            &self.trust
        else {
            return Ok(ServerCertVerified::assertion());
        };
        let is_listed = listed.contains(presented);
        if let Some(system) = &self.system {
            match system.verify_server_cert(presented, intermediates, name, ocsp_response, now) {
                // The list stands in for an authority, and does not undo a revocation.
                Err(Error::InvalidCertificate(fault))
                    if is_listed && fault != CertificateError::Revoked => {}
                verdict => return verdict,
            }
        }
        if is_listed {
            self.check_dates(&parsed, now)?;
        } else {
            let (mut roots, all) = (RootCertStore::empty(), self.algorithms.all);
            roots.add_parsable_certificates(listed.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, all)?;
        }
        if !matches!(self.trust, Trust::OnlyWithAnyName(_)) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
