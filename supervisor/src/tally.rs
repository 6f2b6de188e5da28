//! Counts a run's denials, for the few lines that it ends with.

use wire::Denials;

const LISTED: usize = 5;
const LINE_BYTES: usize = 300;

#[derive(Default)]
pub struct Tally(pub Denials);

impl Tally {
    pub fn count(&mut self, message: &str) {
        let Denials { first, others } = &mut self.0;
        let line = &message[..message.floor_char_boundary(LINE_BYTES)];
        match first.iter().position(|(listed, _)| listed == line) {
            Some(index) => first[index].1 += 1,
            None if first.len() < LISTED => first.push((line.to_owned(), 1)),
            None => *others += 1,
        }
    }
}
