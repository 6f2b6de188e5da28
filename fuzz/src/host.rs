//! What is read from an image or from the kernel.

use std::os::unix::ffi::OsStrExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use keeper::activity::{Denials, Lines};
use keeper::trust::{Keystore, Root, nss, without};
use shim::Mounts;

use crate::{however_split, text};

/// An empty PKCS #12 store. One in JKS needs its digest, so only its magic number can be a seed.
pub const KEYSTORES: &[&[u8]] = &[
    b"\x30\x27\x02\x01\x03\x30\x22\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01\xa0\x15\x04\x13\x30\x11\x30\x0f\x06\x09\
      \x2a\x86\x48\x86\xf7\x0d\x01\x07\x06\xa0\x02\x05\x00",
    b"\x30\x16\x02\x01\x03\x30\x11\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01\xa0\x04\x04\x02\x30\x00",
    b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\0",
];
pub const CERTIFICATES: &[&[u8]] = &[
    b"\x30\x12\x30\x10\xa0\x03\x02\x01\x02\x02\x01\x01\x30\x00\x30\x00\x30\x00\x30\x00",
    b"# a\r\n-----BEGIN CERTIFICATE-----\r\nMAA=\r\n-----END CERTIFICATE-----\n-----BEGIN KEY-----\nAAAA\n",
];
pub const MOUNTS: &[&[u8]] =
    &[b"36 35 98:0 /a /b\\040c rw,noatime master:1 - overlay o rw,lowerdir=/l:/m\n", b"a b\\c\t"];
pub const RECORDS: &[&[u8]] = &[
    b"audit(1.0:1): domain=a blockers=fs.read_file path=2F61 pid=7 exe=\"/x\"\r\n",
    b"audit(1.0:1): domain=a status=deallocated comm=\"other\"\n\xc3\xa9",
];

fn pem(der: &[u8]) -> Vec<u8> {
    format!("\n-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der)).into()
}

/// A store that was written reads again, takes a root once, and is as before when that root is removed.
pub fn keystore(input: &[u8]) {
    let Some(store) = Keystore::parse(input) else { return };
    let root = &Root::all(&pem(b"a root that no store has"));
    let again = |store: &[u8], removed, added| Keystore::parse(store).unwrap().encode(removed, added);
    let before = store.encode(root, &[]);
    let with = again(&before, &[], root);
    assert!(with != before && again(&with, &[], root) == with && again(&with, root, &[]) == before);
}

/// Only certificates are taken from a bundle, one can be added and removed, and NSS's database takes any bytes.
pub fn certificates(input: &[u8]) {
    let (only, roots) = (keeper::trust::certificates(input), Root::all(input));
    assert!(keeper::trust::certificates(&only) == only && Root::all(&only) == roots);
    let own = Root::all(&pem(input));
    assert!(!Root::all(&without([only, pem(input)].concat(), &own)).iter().any(|root| root.is_in(&own)));
    assert!(nss::database(&own).unwrap().starts_with(b"SQLite format 3\0"));
}

/// A mount point of any bytes is read back as the kernel escapes it, and adds no mount.
pub fn mountinfo(input: &[u8]) {
    assert!(Mounts::parse(input).points().count() <= input.split(|byte| *byte == b'\n').count());
    let escape = |byte: &u8| if b" \t\n\\".contains(byte) { format!("\\{byte:03o}").into_bytes() } else { vec![*byte] };
    let line =
        [b"36 35 98:0 / /", &Vec::from_iter(input.iter().flat_map(escape))[..], b" rw - ext4 /dev/a rw\n"].concat();
    let mounts = Mounts::parse(&line);
    assert_eq!(Vec::from_iter(mounts.points().map(|point| &point.as_os_str().as_bytes()[1..])), [input]);
}

/// No record makes a denial this run's but one that names its thread, and a path of any bytes comes back as it was.
pub fn audit(input: &[u8]) {
    const SYSCALL: u16 = 1300;
    const ACCESS: u16 = 1423;
    const DOMAIN: u16 = 1424;
    let (mut denials, record) = (Denials::new("a name that no input has"), text(input));
    assert!([DOMAIN, ACCESS, SYSCALL, ACCESS].iter().all(|kind| denials.hear(*kind, &record).is_empty()));
    assert!(denials.flush().is_empty() && denials.is_empty());

    let (mut denials, path) = (Denials::new("ours"), String::from_iter(input.iter().map(|byte| format!("{byte:02X}"))));
    denials.hear(ACCESS, &format!("audit(1.0:1): domain=a blockers=fs.read_file path={path} dev=\"a\""));
    denials.hear(DOMAIN, "audit(1.0:1): domain=a status=allocated comm=\"ours\"");
    assert_eq!(Vec::from_iter(denials.flush().into_iter().map(|denial| denial.path)), [record]);
}

/// Output is cut into the same lines however it arrives, and loses only its line breaks.
pub fn lines(input: &[u8]) {
    let output = text(input).repeat(1 + input.len() % 3);
    let all = however_split(output.as_bytes(), |chunks| {
        let (mut lines, mut all) = (Lines::default(), Vec::new());
        chunks.iter().for_each(|chunk| lines.push(chunk, |line| all.push(line.to_owned())));
        lines.flush(std::time::Duration::ZERO, |line| all.push(line.to_owned()));
        all
    });
    assert_eq!(all.concat().replace('\r', ""), output.replace(['\r', '\n'], ""));
}
