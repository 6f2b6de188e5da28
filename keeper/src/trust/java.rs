//! Java's `cacerts`, as JKS or PKCS #12. Entries pass through as they are: nothing is decrypted.

use bytes::{Buf, BufMut};
use yasna::models::ObjectIdentifier;
use yasna::{ASN1Result, DERWriter, Tag};

use super::{Root, items, sha1};

/// The magic number, and version 2.
const JKS: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
const JKS_KEY: u32 = 1;
const JKS_CERTIFICATE: u32 = 2;
const JKS_PASSWORD: &str = "changeit";

const DATA: &[u64] = &[1, 2, 840, 113549, 1, 7, 1];
const CERTIFICATE_BAG: &[u64] = &[1, 2, 840, 113549, 1, 12, 10, 1, 3];
const X509: &[u64] = &[1, 2, 840, 113549, 1, 9, 22, 1];
const FRIENDLY_NAME: &[u64] = &[1, 2, 840, 113549, 1, 9, 20];
const TRUSTED_FOR: &[u64] = &[2, 16, 840, 1, 113894, 746875, 1, 1];
const ANY_USE: &[u64] = &[2, 5, 29, 37, 0];

pub struct Keystore {
    format: Format,
    entries: Vec<Entry>,
}

enum Format {
    Jks,
    Pkcs12 { encrypted: Vec<Vec<u8>> },
}

struct Entry {
    encoded: Vec<u8>,
    certificate: Option<Vec<u8>>,
}

impl Keystore {
    /// Nothing for a damaged store, or for a JKS with a password of its own, without which it cannot be rewritten.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(JKS) { parse_jks(bytes) } else { parse_pkcs12(bytes).ok() }
    }

    /// The store in the format that it had. PKCS #12 loses its integrity check, which takes the password to make and
    /// which Java does not require.
    pub fn encode(mut self, removed: &[Root], added: &[Root]) -> Vec<u8> {
        let holds = |entry: &Entry, root: &Root| entry.certificate.as_ref() == Some(&root.der);
        self.entries.retain(|entry| !removed.iter().any(|root| holds(entry, root)));
        let new = added.iter().filter(|root| !self.entries.iter().any(|entry| holds(entry, root)));
        let kept = self.entries.iter().map(|entry| entry.encoded.clone());
        match &self.format {
            Format::Jks => jks(&kept.chain(new.map(jks_entry)).collect::<Vec<_>>()),
            Format::Pkcs12 { encrypted } => pkcs12(encrypted, &kept.chain(new.map(bag)).collect::<Vec<_>>()),
        }
    }
}

fn parse_jks(bytes: &[u8]) -> Option<Keystore> {
    let (signed, _) = bytes.split_last_chunk::<20>().filter(|(signed, digest)| jks_digest(signed) == *digest)?;
    let rest = &mut signed.strip_prefix(JKS)?;
    // A field, after its length in `width` bytes.
    let field = |rest: &mut &[u8], width| {
        let length = rest.try_get_uint(width).ok()?;
        Some(rest.split_off(..length as usize)?.to_vec())
    };
    let certificate = |rest: &mut &[u8]| field(rest, 2).and_then(|_kind| field(rest, 4));
    let mut entries = Vec::new();
    for _ in 0..rest.try_get_u32().ok()? {
        let start = *rest;
        let (tag, _alias, _date) = (rest.try_get_u32().ok()?, field(rest, 2)?, rest.try_get_u64().ok()?);
        let certificate = match tag {
            JKS_CERTIFICATE => Some(certificate(rest)?),
            JKS_KEY => {
                field(rest, 4)?;
                (0..rest.try_get_u32().ok()?).try_for_each(|_| certificate(rest).map(drop))?;
                None
            }
            _ => return None,
        };
        entries.push(Entry { encoded: start[..start.len() - rest.len()].to_vec(), certificate });
    }
    Some(Keystore { format: Format::Jks, entries })
}

fn jks_entry(root: &Root) -> Vec<u8> {
    let (mut entry, alias) = (Vec::new(), root.alias());
    entry.put_u32(JKS_CERTIFICATE);
    entry.put_u16(alias.len() as u16);
    entry.put_slice(alias.as_bytes());
    entry.put_u64(0);
    entry.put_slice(b"\0\x05X.509");
    entry.put_u32(root.der.len() as u32);
    entry.put_slice(&root.der);
    entry
}

fn jks(entries: &[Vec<u8>]) -> Vec<u8> {
    let mut store = [JKS, &(entries.len() as u32).to_be_bytes(), &entries.concat()].concat();
    store.extend(jks_digest(&store));
    store
}

fn jks_digest(signed: &[u8]) -> Vec<u8> {
    let password: Vec<u8> = JKS_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes).collect();
    sha1(&[&password[..], b"Mighty Aphrodite", signed].concat()).as_ref().to_vec()
}

fn parse_pkcs12(bytes: &[u8]) -> ASN1Result<Keystore> {
    let content = yasna::parse_ber(bytes, |reader| {
        reader.read_sequence(|fields| {
            let (_version, content) = (fields.next().read_u8()?, fields.next().read_der()?);
            fields.read_optional(|mac| mac.read_der())?;
            Ok(content)
        })
    })?;
    let (mut entries, mut encrypted) = (Vec::new(), Vec::new());
    for part in items(&octets(&content, DATA)?)? {
        let Ok(bags) = octets(&part, DATA) else {
            encrypted.push(part);
            continue;
        };
        for encoded in items(&bags)? {
            let certificate = typed(&encoded, CERTIFICATE_BAG).and_then(|bag| octets(&bag, X509)).ok();
            entries.push(Entry { encoded, certificate });
        }
    }
    Ok(Keystore { format: Format::Pkcs12 { encrypted }, entries })
}

/// The value of `SEQUENCE { kind, [0] value, attributes OPTIONAL }`.
fn typed(encoded: &[u8], kind: &[u64]) -> ASN1Result<Vec<u8>> {
    yasna::parse_ber(encoded, |reader| {
        reader.read_sequence(|fields| {
            if fields.next().read_oid()?.components() != kind {
                return Err(yasna::ASN1Error::new(yasna::ASN1ErrorKind::Invalid));
            }
            let value = fields.next().read_tagged(Tag::context(0), |value| value.read_der())?;
            fields.read_optional(|attributes| attributes.read_der())?;
            Ok(value)
        })
    })
}

fn octets(encoded: &[u8], kind: &[u64]) -> ASN1Result<Vec<u8>> {
    yasna::parse_ber(&typed(encoded, kind)?, |reader| reader.read_bytes())
}

fn pkcs12(encrypted: &[Vec<u8>], bags: &[Vec<u8>]) -> Vec<u8> {
    let parts = [encrypted, &[wrap(DATA, &sequence(bags))]].concat();
    sequence(&[yasna::encode_der(&3u32), wrap(DATA, &sequence(&parts))])
}

fn bag(root: &Root) -> Vec<u8> {
    let attribute = |writer: DERWriter, kind, value: Vec<u8>| {
        let values = yasna::construct_der(|writer| writer.write_set_of(|set| set.next().write_der(&value)));
        writer.write_der(&sequence(&[oid(kind), values]));
    };
    let attributes = yasna::construct_der(|writer| {
        writer.write_set_of(|set| {
            attribute(set.next(), FRIENDLY_NAME, yasna::construct_der(|name| name.write_bmp_string(&root.alias())));
            attribute(set.next(), TRUSTED_FOR, oid(ANY_USE));
        })
    });
    sequence(&[oid(CERTIFICATE_BAG), tagged(&wrap(X509, &root.der)), attributes])
}

/// The reverse of [`octets`].
fn wrap(kind: &[u64], bytes: &[u8]) -> Vec<u8> {
    sequence(&[oid(kind), tagged(&yasna::construct_der(|writer| writer.write_bytes(bytes)))])
}

fn tagged(value: &[u8]) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_tagged(Tag::context(0), |writer| writer.write_der(value)))
}

fn sequence(items: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_sequence(|all| items.iter().for_each(|item| all.next().write_der(item))))
}

fn oid(components: &[u64]) -> Vec<u8> {
    yasna::encode_der(&ObjectIdentifier::from_slice(components))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root(byte: u8) -> Root {
        Root { pem: String::new(), der: vec![byte; 200] }
    }

    fn stores() -> [Vec<u8>; 2] {
        [jks(&[jks_entry(&root(1)), jks_entry(&root(2))]), pkcs12(&[], &[bag(&root(1)), bag(&root(2))])]
    }

    #[test]
    fn roots_are_removed_and_added_once() {
        for store in stores() {
            let changed = Keystore::parse(&store).unwrap().encode(&[root(1)], &[root(2), root(3)]);
            let entries = Keystore::parse(&changed).unwrap().entries;
            let held: Vec<_> = entries.into_iter().filter_map(|entry| entry.certificate).collect();
            assert_eq!(held, [root(2).der, root(3).der]);
        }
    }

    #[test]
    fn a_store_that_is_cut_short_is_left_alone() {
        for store in stores() {
            assert!((0..store.len()).all(|length| Keystore::parse(&store[..length]).is_none()));
        }
        let entry = jks_entry(&root(1));
        assert!((0..entry.len()).all(|length| Keystore::parse(&jks(&[entry[..length].to_vec()])).is_none()));
    }
}
