//! Whose key a request says that it is signed with.

use http::header::AUTHORIZATION;
use http::request::Parts;

/// The parameters of a presigned URL, in versions 4 and 2.
const PRESIGNED: [&str; 10] = [
    "X-Amz-Credential",
    "X-Amz-Algorithm",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Security-Token",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
    "AWSAccessKeyId",
    "Expires",
    "Signature",
];

#[derive(Debug, Default, PartialEq)]
pub struct Claim {
    /// Empty for a credential of another kind.
    pub key_id: String,
    /// The service and the region, of a signature of version 4.
    pub scope: Option<(String, String)>,
}

impl Claim {
    /// One for each `Authorization` header, and for each key in the query.
    pub fn all(head: &Parts) -> Vec<Self> {
        let in_headers = head.headers.get_all(AUTHORIZATION).iter().map(|value| Self::of_header(value.as_bytes()));
        let in_query = sigv4::parameters(head.uri.query().unwrap_or_default()).filter(|[name, _]| names_key(name));
        in_headers.chain(in_query.map(|[_, value]| Self::of(&String::from_utf8_lossy(&value)))).collect()
    }

    fn of_header(value: &[u8]) -> Self {
        let value = String::from_utf8_lossy(value);
        let (scheme, fields) = value.split_once(' ').unwrap_or_default();
        let credential = fields.split(',').find_map(|field| field.trim().strip_prefix("Credential="));
        match scheme {
            "AWS" => Self::of(fields.split(':').next().unwrap_or_default()),
            _ => credential.map(Self::of).unwrap_or_default(),
        }
    }

    /// `ID/DATE/REGION/SERVICE/aws4_request`, or an id alone.
    fn of(credential: &str) -> Self {
        let parts: Vec<_> = credential.splitn(6, '/').collect();
        let scope = match parts[..] {
            [_, _, region, service, "aws4_request"] => Some((service.to_owned(), region.to_owned())),
            _ => None,
        };
        Self { key_id: parts[0].to_owned(), scope }
    }
}

fn names_key(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"X-Amz-Credential") || name.eq_ignore_ascii_case(b"AWSAccessKeyId")
}

/// The rest of the query, if it is a presigned URL's.
pub fn without_signature(query: &str) -> Option<String> {
    let is_presigned = |name: &[u8]| PRESIGNED.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    let rest = query.split('&').filter(|pair| !sigv4::parameters(pair).any(|[name, _]| is_presigned(&name)));
    sigv4::parameters(query).any(|[name, _]| names_key(&name)).then(|| rest.collect::<Vec<_>>().join("&"))
}
