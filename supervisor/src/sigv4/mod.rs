//! Signs a request for AWS, in place of the signature that the workload made with its placeholder.

mod claim;
mod payload;

use config::minted::Aws;
use config::{Grant, Payload, Signing, Target};
use http::request::Parts;
use http::uri::{PathAndQuery, Uri};
use jiff::Timestamp;
use sigv4::{Keys, Scope};

use self::claim::Claim;
use crate::credentials::{Credentials, Loaded, Outgoing};
use crate::refusal::Refusal;
use crate::upstream::Upload;

/// A request that is to be signed.
pub struct Signer<'a> {
    credential: &'a Loaded,
    service: &'a str,
    region: &'a str,
    payload: Payload,
    place: String,
}

impl<'a> Signer<'a> {
    /// `None` for a request that goes as it is.
    pub fn choose(
        credentials: &'a Credentials,
        grant: &Grant,
        request: &Outgoing,
        head: &Parts,
    ) -> Result<Option<Self>, Refusal> {
        let signing = grant.signing(request.target);
        let bound: Vec<_> = credentials.bound(request).filter_map(|it| Some((it, it.binding.aws()?))).collect();
        if bound.is_empty() && signing.is_none() {
            return Ok(None);
        }
        let place = request.host.with_port(request.port);
        let mut claims = Claim::all(head);
        let claim = claims.pop();
        if !claims.is_empty() {
            return Err(Refusal::unsignable(&place, "it names several keys", "have the client sign it once"));
        }
        let named = bound.iter().find(|(it, _)| claim.as_ref().is_some_and(|claim| claim.key_id == it.placeholder));
        let (credential, aws) = match (named, signing) {
            (Some(named), _) => *named,
            (None, Some(signing)) => {
                let fitting = bound.iter().find(|(_, aws)| aws.services.contains(&signing.service));
                *fitting.or(bound.first()).ok_or_else(|| Refusal::no_signing_key(&place))?
            }
            (None, None) => {
                let strict = bound.iter().find(|(it, _)| claim.is_some() && !it.binding.allows_others);
                return strict.map_or(Ok(None), |(it, _)| Err(Refusal::foreign_credential(&it.name, &place)));
            }
        };
        let (service, region) = scope(signing, claim.as_ref(), aws, &place).ok_or_else(|| match signing {
            Some(_) => Refusal::unsignable(&place, "its region is unknown", "give the endpoint a `signing_region`"),
            None => Refusal::unsignable(&place, "its signature is not of version 4", "have the client use SigV4"),
        })?;
        let listed = |key, list: &'a [String], name: &str| {
            let found = list.iter().find(|listed| *listed == name);
            found.map(String::as_str).ok_or_else(|| Refusal::unlisted_scope(&place, &credential.name, key, name))
        };
        let (service, region) = (listed("services", &aws.services, service)?, listed("regions", &aws.regions, region)?);
        let payload = signing.map_or(Payload::AsSent, |signing| signing.payload);
        Ok(Some(Self { credential, service, region, payload, place }))
    }

    pub fn name(&self) -> &'a str {
        &self.credential.name
    }

    /// To S3, `a//b` and `a/../b` are keys of their own. So the path goes as it was `written`, if that is allowed too.
    pub fn keep_key(&self, grant: &Grant, request: &Outgoing, written: &Uri, head: &mut Parts) -> Result<(), Refusal> {
        if !sigv4::is_s3(self.service) || head.uri.path() == written.path() {
            return Ok(());
        }
        let key = Target::literal(written.path_and_query().map_or("", PathAndQuery::as_str))?;
        grant.request(request.method, &key)?;
        if !self.credential.binding.binds(request.host, request.port, &key) {
            let why = "S3 takes its path as written, and that is outside the credential's destinations";
            return Err(Refusal::unsignable(&self.place, why, "use a key without `//`, `.` or `..`"));
        }
        let query = head.uri.query().map(str::to_owned);
        self.retarget(head, written.path(), query.as_deref())
    }

    pub async fn sign(&self, head: &mut Parts, upload: &mut Upload) -> Result<(), Refusal> {
        if let Some(query) = head.uri.query().and_then(claim::without_signature) {
            let path = head.uri.path().to_owned();
            self.retarget(head, &path, Some(query.as_str()).filter(|query| !query.is_empty()))?;
        }
        let payload = self.payload(head, upload).await?;
        if self.service == "sts" && !only_asks_who_it_is(head, upload) {
            let fix = "of STS, call only GetCallerIdentity; for a role, set `role_arn` in box.toml";
            return Err(Refusal::unsignable(&self.place, "its reply could hold a real key", fix));
        }
        let (keys, scope) =
            (self.credential.secret(), Scope { time: Timestamp::now(), region: self.region, service: self.service });
        let signed = Keys::read(keys.expose()).and_then(|keys| sigv4::sign(head, &payload, scope, &keys));
        signed.ok_or_else(|| Refusal::stale_signing_key(&self.place, self.name()))
    }

    fn retarget(&self, head: &mut Parts, path: &str, query: Option<&str>) -> Result<(), Refusal> {
        let mut url = std::mem::take(&mut head.uri).into_parts();
        url.path_and_query = query.map_or(path.to_owned(), |query| format!("{path}?{query}")).try_into().ok();
        let url = url.path_and_query.is_some().then(|| Uri::from_parts(url).ok()).flatten();
        head.uri = url.ok_or_else(|| Refusal::malformed_url(&self.place))?;
        Ok(())
    }
}

/// The service and the region. What the policy says comes first.
fn scope<'a>(
    signing: Option<&'a Signing>,
    claim: Option<&'a Claim>,
    aws: &'a Aws,
    place: &str,
) -> Option<(&'a str, &'a str)> {
    let claimed = claim.and_then(|claim| claim.scope.as_ref());
    let Some(signing) = signing else { return claimed.map(|(service, region)| (&**service, &**region)) };
    let in_name = place.rsplit('.').find_map(|label| aws.regions.iter().find(|region| *region == label));
    let only = aws.regions.first().filter(|_| aws.regions.len() == 1);
    Some((&signing.service, signing.region.as_ref().or(in_name).or(claimed.map(|(_, region)| region)).or(only)?))
}

/// STS reads its action from the query, a form or a header.
fn only_asks_who_it_is(head: &Parts, upload: &Upload) -> bool {
    let texts = [head.uri.query().unwrap_or_default(), &String::from_utf8_lossy(&upload.read)].join("&");
    let mut actions = sigv4::parameters(&texts).filter(|[name, _]| name.eq_ignore_ascii_case(b"action")).peekable();
    let is_plain = !["x-amz-target", "content-encoding"].iter().any(|name| head.headers.contains_key(*name));
    is_plain && upload.rest.is_none() && actions.peek().is_some() && actions.all(|[_, it]| it == b"GetCallerIdentity")
}
