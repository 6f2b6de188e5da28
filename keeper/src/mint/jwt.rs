//! JSON Web Tokens, signed with RS256 (RFC 7515, 7518 and 7519).

use anyhow::{Context, Result};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::token::Hidden;

pub fn sign(pem: &str, key_id: Option<&str>, claims: &Value) -> Result<Hidden> {
    // A parser's error could quote the key.
    let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().map(Zeroizing::new);
    let key = der.and_then(|der| {
        RsaKeyPair::from_pkcs8(der.secret_der()).or_else(|_| RsaKeyPair::from_der(der.secret_der())).ok()
    });
    let key = key.context("its secret holds no unencrypted RSA key in PEM, of 2048 bits or more")?;
    let mut header = json!({ "alg": "RS256", "typ": "JWT" });
    key_id.into_iter().for_each(|id| header["kid"] = id.into());
    let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok().context("cannot sign")?;
    Ok(format!("{signed}.{}", BASE64.encode(signature)).into())
}

/// What a token says of itself, if it is a JWT.
pub fn expiry(token: &str) -> Option<i64> {
    serde_json::from_slice::<Value>(&BASE64.decode(token.split('.').nth(1)?).ok()?).ok()?.get("exp")?.as_i64()
}
