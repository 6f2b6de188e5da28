//! Reads as much of a request's body as its rules need.

use http_body_util::BodyExt;

use crate::upstream::Upload;

/// Moves bytes from `upload.rest` to `upload.read`, until there are enough or no more.
pub async fn read(upload: &mut Upload, mut is_sated: impl FnMut(&[u8]) -> bool) -> hyper::Result<()> {
    let mut read = Vec::from(std::mem::take(&mut upload.read));
    while let Some(rest) = upload.rest.as_mut().filter(|_| !is_sated(&read)) {
        match rest.frame().await.transpose()?.and_then(|frame| frame.into_data().ok()) {
            Some(data) => read.extend_from_slice(&data),
            // No rule has seen trailers, so they end here.
            None => upload.rest = None,
        }
    }
    upload.read = read.into();
    Ok(())
}

pub async fn discard(upload: &mut Upload) {
    if let Some(mut rest) = upload.rest.take() {
        while let Some(Ok(_)) = rest.frame().await {}
    }
}
