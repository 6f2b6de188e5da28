//! Protocols, failures and corporate networks.

mod ingress;

use lab::{TestBox, agent_box};

/// What `agent-box logs` prints.
fn logs(test_box: &TestBox) -> String {
    agent_box(&["logs", test_box.name()]).ok().into()
}
