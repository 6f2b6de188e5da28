//! Where things are inside a lab.

/// What `tests/setup.sh` fetched. All labs share it, and none writes to it.
pub const CACHE: &str = "/var/cache/agent-box-lab";
/// The stock Debian image, unpacked.
pub const ROOTFS: &str = "/var/cache/agent-box-lab/image/rootfs";
/// The lab's own files: the logs of mocks and daemons, certificates and locks.
pub const STATE: &str = "/run/lab";
/// The CA that the mock hosts' certificates chain to.
pub const CA: &str = "/run/lab/ca.pem";
/// The mock hosts' certificate, which a test's own server may use too.
pub const CERTIFICATE: &str = "/run/lab/server.pem";
/// The key of [`CERTIFICATE`].
pub const CERTIFICATE_KEY: &str = "/run/lab/server.key";
/// The binary under test.
pub const AGENT_BOX: &str = "/usr/local/bin/agent-box";
/// `PATH`: the lab's engine commands, then the distribution's programs before any that the machine added.
pub const SEARCH: &str = "/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin";
