//! PEM files, as people save them.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// `file` as a PEM parser takes it. Editors add a byte-order mark, and what is copied out of YAML
/// is indented.
pub fn pem_text(file: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(file).replace('\u{feff}', "");
    text.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>().into()
}

/// The certificates in `file`, or the words that follow its name in a message.
pub fn certificates(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem_text(file)).collect();
    let found = found.map_err(|cause| format!("cannot be read: {cause}"))?;
    if !found.is_empty() {
        return Ok(found);
    }
    let fault = match file {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "is in UTF-16; save it as UTF-8",
        [0x30, 0x81..=0x82, ..] => {
            "is not PEM but binary; convert it with `openssl x509 -inform der`"
        }
        _ => "holds no PEM certificate",
    };
    Err(fault.to_owned())
}
