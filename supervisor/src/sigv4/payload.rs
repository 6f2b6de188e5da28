//! What a signature says of the body. Where the client has said it, the server checks it, and the body streams.

use config::Payload;
use http::request::Parts;
use hyper::body::Body;

use super::Signer;
use crate::refusal::Refusal;
use crate::upstream::Upload;
use crate::web::body;

/// The longest body that is held to be hashed. Bedrock takes 25 MB.
const MAX_HASHED_BYTES: usize = 32 << 20;
const HEADER: &str = "x-amz-content-sha256";
const UNSIGNED: &str = "UNSIGNED-PAYLOAD";
const UNSIGNED_CHUNKS: &str = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";

impl Signer<'_> {
    pub(super) async fn payload(&self, head: &mut Parts, upload: &mut Upload) -> Result<String, Refusal> {
        let stated = head.headers.get(HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let payload = match (stated.as_deref(), self.payload) {
            _ if self.service == "sts" => self.hash(upload).await?,
            (Some(UNSIGNED_CHUNKS), _) => UNSIGNED_CHUNKS.to_owned(),
            (Some(word), _) if word.starts_with("STREAMING-") => {
                let fix = "turn off the client's payload signing or chunked encoding; TLS protects the body";
                return Err(Refusal::unsignable(&self.place, "each chunk of its body has a signature", fix));
            }
            (_, Payload::Unsigned) => UNSIGNED.to_owned(),
            (Some(word), Payload::AsSent) => word.to_owned(),
            (None, Payload::AsSent) if sigv4::is_s3(self.service) => UNSIGNED.to_owned(),
            (None, Payload::AsSent) | (_, Payload::Hashed) => self.hash(upload).await?,
        };
        if stated.is_some() || payload == UNSIGNED || sigv4::is_s3(self.service) {
            head.headers.insert(HEADER, payload.parse().map_err(|_| Refusal::not_http(&self.place))?);
        }
        Ok(payload)
    }

    async fn hash(&self, upload: &mut Upload) -> Result<String, Refusal> {
        let is_too_long =
            |upload: &Upload| upload.size_hint().lower().max(upload.read.len() as u64) > MAX_HASHED_BYTES as u64;
        if !is_too_long(upload) {
            let read = body::read(upload, |read: &[u8]| read.len() > MAX_HASHED_BYTES).await;
            read.map_err(|error| Refusal::request_cut(&self.place, &error))?;
        }
        if is_too_long(upload) {
            let why = format!("its body is over {} MiB, too much to hash first", MAX_HASHED_BYTES >> 20);
            let fix = "have the client send x-amz-content-sha256, or write `credential_signing: sigv4:no_body`";
            return Err(Refusal::unsignable(&self.place, &why, fix));
        }
        Ok(sigv4::hash(&upload.read))
    }
}
