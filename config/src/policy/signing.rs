//! `credential_signing`, `signing_service` and `signing_region`.

use super::{
    schema::{self, Text},
    yaml::{Located, keyword},
};
use crate::{Error, box_config::minted::is_aws_name};

/// Has every request to an endpoint signed for AWS, whether or not its client signed it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signing {
    /// What the signature says of the body.
    pub payload: Payload,
    /// The service's signing name.
    pub service: String,
    /// If absent, it follows from the request.
    pub region: Option<String>,
}

/// What a signature says of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Payload {
    /// `sigv4`: what the client says, and else its hash.
    AsSent,
    /// `sigv4:body`.
    Hashed,
    /// `sigv4:no_body`.
    Unsigned,
}

impl Signing {
    pub(super) fn compile(raw: &schema::Endpoint, is_untouched: bool) -> Result<Option<Self>, Error> {
        let modes = [("sigv4", Payload::AsSent), ("sigv4:body", Payload::Hashed), ("sigv4:no_body", Payload::Unsigned)];
        let payload = keyword("credential_signing", &raw.credential_signing, &modes)?;
        let (Some(payload), Some(mode)) = (payload, &raw.credential_signing) else {
            let stray = raw.signing_service.as_ref().or(raw.signing_region.as_ref());
            let fault = "this has no effect without `credential_signing`; add that, or remove this";
            return stray.map_or(Ok(None), |stray| Err(stray.error(fault)));
        };
        if is_untouched {
            return Err(mode.error("`tls: skip` and `protocol: tcp` leave no request to sign; remove that, or this"));
        }
        let name = |text: &Text| match is_aws_name(&text.value) {
            true => Ok(text.value.clone()),
            false => Err(text.error("write one name, such as `s3` or `us-east-1`")),
        };
        let missing = || mode.error("`credential_signing` needs `signing_service`; add one, such as `s3`");
        let service = name(raw.signing_service.as_ref().ok_or_else(missing)?)?;
        Ok(Some(Self { payload, service, region: raw.signing_region.as_ref().map(name).transpose()? }))
    }
}
