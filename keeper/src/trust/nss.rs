//! NSS, which Chromium asks for roots beyond its own. A database's `pkcs11.txt` can name a second database, so the
//! user's own is never parsed or changed.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::{Connection, MAIN_DB, params_from_iter};

use super::{Root, items, sha1};

/// PKCS #11's attributes, by the numbers that name the database's columns.
const CLASS: u32 = 0x0;
const TOKEN: u32 = 0x1;
const PRIVATE: u32 = 0x2;
const LABEL: u32 = 0x3;
const VALUE: u32 = 0x11;
const CERTIFICATE_TYPE: u32 = 0x80;
const ISSUER: u32 = 0x81;
const SERIAL_NUMBER: u32 = 0x82;
const SUBJECT: u32 = 0x101;
const ID: u32 = 0x102;
const TRUST_SERVER_AUTH: u32 = 0xce53_6358;
const TRUST_CLIENT_AUTH: u32 = 0xce53_6359;
const TRUST_CODE_SIGNING: u32 = 0xce53_635a;
const TRUST_EMAIL: u32 = 0xce53_635b;
const TRUST_STEP_UP: u32 = 0xce53_6360;
const CERTIFICATE_SHA1: u32 = 0xce53_63b4;

const CLASS_CERTIFICATE: [u8; 4] = 1u32.to_be_bytes();
const CLASS_TRUST: [u8; 4] = 0xce53_4353u32.to_be_bytes();
const X509: [u8; 4] = 0u32.to_be_bytes();
const TRUSTED_AUTHORITY: [u8; 4] = 0xce53_4352u32.to_be_bytes();
const MUST_VERIFY: [u8; 4] = 0xce53_4353u32.to_be_bytes();

/// A `pkcs11.txt` that also opens the `cert9.db` in `folder`. NSS adds the entry for the user's own if it is missing.
pub fn modules(own: &[u8], folder: &str) -> Vec<u8> {
    let ours = format!(
        "library=libsoftokn3.so\nname=agent-box\n\
         parameters=configdir='sql:{folder}' tokenDescription='agent-box' flags=readOnly,noKeyDB\n\n"
    );
    [ours.as_bytes(), own].concat()
}

/// A `cert9.db` that trusts `roots` to vouch for servers.
pub fn database(roots: &[Root]) -> Result<Vec<u8>> {
    let mut objects: Vec<Vec<(u32, Vec<u8>)>> = Vec::new();
    for root in roots {
        // NSS could not read such a certificate either.
        let Ok([serial, issuer, subject]) = names(&root.der) else { continue };
        let (alias, digest) = (root.alias(), sha1(&root.der));
        let both: [(u32, &[u8]); 5] =
            [(TOKEN, &[1]), (PRIVATE, &[0]), (LABEL, alias.as_bytes()), (ISSUER, &issuer), (SERIAL_NUMBER, &serial)];
        let certificate: &[(u32, &[u8])] = &[
            (CLASS, &CLASS_CERTIFICATE),
            (CERTIFICATE_TYPE, &X509),
            (SUBJECT, &subject),
            (ID, digest.as_ref()),
            (VALUE, &root.der),
        ];
        let trust: &[(u32, &[u8])] = &[
            (CLASS, &CLASS_TRUST),
            (CERTIFICATE_SHA1, digest.as_ref()),
            (TRUST_SERVER_AUTH, &TRUSTED_AUTHORITY),
            (TRUST_CLIENT_AUTH, &MUST_VERIFY),
            (TRUST_CODE_SIGNING, &MUST_VERIFY),
            (TRUST_EMAIL, &MUST_VERIFY),
            (TRUST_STEP_UP, &[0]),
        ];
        let object =
            |own: &[(u32, &[u8])]| both.iter().chain(own).map(|(kind, value)| (*kind, value.to_vec())).collect();
        objects.extend([object(certificate), object(trust)]);
    }

    let column = |(kind, _): &(u32, Vec<u8>)| format!(", a{kind:x}");
    let columns: BTreeSet<String> = objects.iter().flatten().map(column).collect();
    let mut database = Connection::open_in_memory()?;
    database.execute(&format!("CREATE TABLE nssPublic (id PRIMARY KEY{})", String::from_iter(columns)), [])?;
    for (id, object) in (1..).zip(&objects) {
        let (columns, places) = (object.iter().map(column).collect::<String>(), ", ?".repeat(object.len()));
        let values = params_from_iter(object.iter().map(|(_, value)| value));
        database.execute(&format!("INSERT INTO nssPublic (id{columns}) VALUES ({id}{places})"), values)?;
    }
    Ok(database.serialize(MAIN_DB)?.to_vec())
}

/// A certificate's serial number, issuer and subject, as DER.
fn names(certificate: &[u8]) -> yasna::ASN1Result<[Vec<u8>; 3]> {
    let fields = items(items(certificate)?.first().map_or(&[], Vec::as_slice))?;
    // The version, tagged [0], is optional.
    match fields.strip_prefix(&[b"\xa0\x03\x02\x01\x02".to_vec()]).unwrap_or(&fields) {
        [serial, _algorithm, issuer, _validity, subject, ..] => Ok([serial, issuer, subject].map(Vec::clone)),
        _ => Err(yasna::ASN1Error::new(yasna::ASN1ErrorKind::Eof)),
    }
}
