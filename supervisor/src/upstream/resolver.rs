//! Resolves names as the engine's `resolv.conf` and `hosts` say.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::rc::Rc;
use std::time::Duration;

use hickory_proto::op::Query;
use hickory_proto::rr::{Name, RecordType};
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::system_conf::parse_resolv_conf;
use hickory_resolver::{Hosts, TokioResolver};

/// A sibling container that restarts gets a new address, long before the engine's TTL runs out.
const LONGEST_CACHED: Duration = Duration::from_secs(5);

pub struct Resolver {
    servers: Watched<TokioResolver>,
    hosts: RefCell<Watched<Hosts>>,
}

impl Resolver {
    pub fn new(resolv_conf: Option<File>, hosts: Option<File>) -> Self {
        Self { servers: Watched::new(resolv_conf), hosts: Watched::new(hosts).into() }
    }

    pub fn use_hosts(&self, hosts: Option<File>) {
        self.hosts.replace(Watched::new(hosts));
    }

    /// The addresses of `name`, IPv4 first.
    pub async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let name = Name::from_ascii(name).map_err(io::Error::other)?;
        // Looked up here: hickory would still ask a server for the family that `hosts` lacks, and for the search list.
        let hosts = self.hosts.borrow().current(parse_hosts)?;
        let mut addresses = Vec::new();
        for family in [RecordType::A, RecordType::AAAA] {
            if let Some(lookup) = hosts.lookup_static_host(&Query::query(name.clone(), family)) {
                addresses.extend(lookup.answers().iter().filter_map(|record| record.data.ip_addr()));
            }
        }
        if addresses.is_empty() {
            match self.servers.current(parse_servers)?.lookup_ip(name).await {
                Ok(lookup) => addresses.extend(lookup.iter()),
                Err(error) if error.is_no_records_found() => return Err(io::Error::other("the name has no address")),
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses)
    }
}

fn parse_hosts(text: &str) -> io::Result<Hosts> {
    let mut hosts = Hosts::default();
    hosts.read_hosts_conf(text.as_bytes())?;
    Ok(hosts)
}

fn parse_servers(text: &str) -> io::Result<TokioResolver> {
    // Like the C library, ask this machine when no server is named.
    let (config, mut options) = parse_resolv_conf(text).unwrap_or_else(|_| {
        let local = NameServerConfig::udp_and_tcp(Ipv4Addr::LOCALHOST.into());
        (ResolverConfig::from_parts(None, Vec::new(), vec![local]), ResolverOpts::default())
    });
    options.use_hosts_file = ResolveHosts::Never;
    options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
    options.positive_max_ttl = Some(LONGEST_CACHED);
    options.negative_max_ttl = Some(Duration::ZERO);
    options.os_port_selection = true;
    // An engine lists the server that knows its containers first.
    options.server_ordering_strategy = hickory_resolver::config::ServerOrderingStrategy::UserProvidedOrder;
    options.num_concurrent_reqs = 1;
    let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
    builder.with_options(options).build().map_err(io::Error::other)
}

/// A file's length and the time of its last change.
type Stamp = (u64, i64, i64);

/// What a file says, parsed at first use and again after it changes. No file reads as an empty one.
struct Watched<T> {
    file: Option<File>,
    parsed: RefCell<Option<(Stamp, Rc<T>)>>,
}

impl<T> Watched<T> {
    fn new(file: Option<File>) -> Self {
        Self { file, parsed: RefCell::new(None) }
    }

    fn current(&self, parse: fn(&str) -> io::Result<T>) -> io::Result<Rc<T>> {
        let metadata = self.file.as_ref().map(File::metadata).transpose()?;
        let stamp = metadata.map_or(Stamp::default(), |file| (file.len(), file.ctime(), file.ctime_nsec()));
        if let Some((_, parsed)) = self.parsed.borrow().as_ref().filter(|(seen, _)| *seen == stamp) {
            return Ok(parsed.clone());
        }
        let mut bytes = vec![0; stamp.0 as usize];
        if let Some(file) = &self.file {
            let length = file.read_at(&mut bytes, 0)?;
            bytes.truncate(length);
        }
        let parsed = Rc::new(parse(&String::from_utf8_lossy(&bytes))?);
        self.parsed.replace(Some((stamp, parsed.clone())));
        Ok(parsed)
    }
}
