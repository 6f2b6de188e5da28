//! A supervisor on a thread, and the parts around it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use agent_box_supervisor::{Authority, Setup};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RData, RecordType};
use records::{Entry, Item, Limits, Reader, RunInfo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;
use wire::{CallId, Caller, Channel, FromKeeper, FromNetfence, PolicySource, Secret, ToKeeper, ToNetfence};

pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
pub const PLACEHOLDER: &str = "key-0123456789-stands-in";
pub const SECRET: &str = "the-real-key";
pub const POLICY: &str = "
version: 1
network_policies:
  api:
    endpoints:
      - { host: api.example.com, ports: [80, 443], access: read-only }
      - { host: audit.example.com, port: 80, access: read-only, enforcement: audit }
      - { host: '*.files.example.com', ports: [22, 80, 443] }
    binaries: [{ path: /usr/bin/curl }]
";
const DECISIONS: &str = "records-decisions-000001.jsonl";
const BOX: &str = r#"
[credentials.api]
secret = "secret://api"
env = "KEY"
destinations = ["api.example.com"]
"#;
/// No policy allows a loopback address, so what is permitted ends in a denial that shows how far it got.
const HOSTS: &str = "127.0.0.1 api.example.com audit.example.com a.files.example.com\n";

pub struct Run {
    pub netfence: Channel<FromNetfence, ToNetfence>,
    pub keeper: Channel<FromKeeper, ToKeeper>,
    pub thread: JoinHandle<io::Result<()>>,
    pub dir: TempDir,
    pub certificate: String,
    pub dns_tcp: SocketAddr,
    pub dns: UdpSocket,
    pub ingress: SocketAddr,
}

impl Run {
    pub fn start() -> Self {
        let mut run = Self::spawn();
        let journal = File::options().create(true).read(true).append(true).open(run.dir.path().join(DECISIONS));
        assert!(matches!(run.begin(journal.unwrap()), ToKeeper::Ready));
        run
    }

    pub fn spawn() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let file = |name, text| {
            fs::write(dir.path().join(name), text).unwrap();
            Some(File::open(dir.path().join(name)).unwrap())
        };
        let (mut netfence, far_netfence) = Channel::pair().unwrap();
        let (keeper, far_keeper) = Channel::pair().unwrap();
        let authority = Authority::generate("r1").unwrap();
        let certificate = authority.certificate_pem().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let ingress = listener.local_addr().unwrap();
        let setup = Setup {
            run: RunInfo { pod: None, box_name: "dev".into(), run: "r1".into(), container: "c1".into(), image: None },
            config: config::BoxConfig::parse(BOX).unwrap(),
            policy: (config::Policy::parse(POLICY).unwrap(), POLICY.into()),
            placeholders: [("api".into(), PLACEHOLDER.into())].into(),
            authority,
            netfence: far_netfence,
            keeper: far_keeper,
            resolv_conf: None,
            hosts: file("hosts", HOSTS),
            ingress: vec![listener],
            signals: None,
        };
        let thread = thread::spawn(|| agent_box_supervisor::run(setup));

        let (udp, tcp) = (UdpSocket::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (dns, dns_tcp) = (UdpSocket::bind("127.0.0.1:0").unwrap(), tcp.local_addr().unwrap());
        dns.connect(udp.local_addr().unwrap()).unwrap();
        dns.set_read_timeout(PATIENCE).unwrap();
        netfence.send(&FromNetfence::Resolver, vec![udp.into(), tcp.into()]).unwrap();
        Self { netfence, keeper, thread, dir, certificate, dns_tcp, dns, ingress }
    }

    pub fn begin(&mut self, journal: File) -> ToKeeper {
        let credential = FromKeeper::Credential { name: "api".into(), value: Secret::new(SECRET.into()) };
        self.keeper.send(&credential, Vec::new()).unwrap();
        self.keeper
            .send(
                &FromKeeper::Begin { links: Vec::new(), roots: Vec::new(), limits: Limits::NONE },
                vec![journal.into()],
            )
            .unwrap();
        self.keeper.receive().unwrap().0
    }

    pub fn reload(&mut self, policy: &str) {
        let policy = PolicySource { text: policy.into(), links: Vec::new() };
        self.keeper.send(&FromKeeper::Reload { policy, note: None }, Vec::new()).unwrap();
    }

    pub fn ask(&self, name: &str, kind: RecordType) -> Message {
        self.dns.send(&question(name, kind)).unwrap();
        let mut reply = [0; 512];
        let length = self.dns.recv(&mut reply).unwrap();
        Message::from_vec(&reply[..length]).unwrap()
    }

    pub fn look_up(&self, name: &str) -> Ipv4Addr {
        name.parse().unwrap_or_else(|_| address_in(&self.ask(name, RecordType::A)))
    }

    pub fn call(&mut self, call: CallId, destination: SocketAddr) {
        let caller = Caller { pid: 7, programs: vec!["/usr/bin/curl".into()] };
        self.netfence.send(&FromNetfence::Connect { call, caller, destination, blocking: false }, Vec::new()).unwrap();
    }

    /// The workload's end of a connection, or the error of its `connect()`.
    pub fn try_connect(&mut self, name: &str, port: u16) -> io::Result<TcpStream> {
        let call = CallId(1);
        self.call(call, (self.look_up(name), port).into());
        if let ToNetfence::Fail { errno, .. } = self.netfence.receive().unwrap().0 {
            return Err(io::Error::from_raw_os_error(errno));
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        near.set_read_timeout(PATIENCE).unwrap();
        let far = listener.accept().unwrap().0;
        far.set_nonblocking(true).unwrap();
        self.netfence.send(&FromNetfence::Connected { call }, vec![OwnedFd::from(far)]).unwrap();
        Ok(near)
    }

    pub fn connect(&mut self, name: &str, port: u16) -> TcpStream {
        self.try_connect(name, port).unwrap()
    }

    pub fn connect_tls(&mut self, name: &str, server_name: &str) -> StreamOwned<ClientConnection, TcpStream> {
        tls(self.connect(name, 443), server_name, &self.certificate)
    }

    /// Ends the run as the netfence does. Returns the journal's text and its records.
    pub fn finish(self) -> (String, Vec<Entry>) {
        drop(self.netfence);
        self.thread.join().unwrap().unwrap();
        let entry = |item| match item {
            Ok(Item::Entry(entry)) => *entry,
            other => panic!("{other:?}"),
        };
        let entries = Reader::of_run(self.dir.path()).unwrap().map(entry).collect();
        (fs::read_to_string(self.dir.path().join(DECISIONS)).unwrap(), entries)
    }

    /// Ends the run. Returns `action verdict [cause]` for each record.
    pub fn outline(self) -> Vec<String> {
        self.finish().1.iter().map(outline).collect()
    }
}

pub fn outline(entry: &Entry) -> String {
    let cause = entry.cause.as_deref().unwrap_or_default();
    format!("{} {} {cause}", entry.action.as_str(), entry.verdict.unwrap().as_str()).trim_end().to_owned()
}

pub fn question(name: &str, kind: RecordType) -> Vec<u8> {
    Message::query().add_query(Query::query(Name::from_ascii(name).unwrap(), kind)).to_vec().unwrap()
}

pub fn address_in(reply: &Message) -> Ipv4Addr {
    let RData::A(address) = &reply.answers[0].data else { panic!("{reply:?}") };
    address.0
}

pub fn tls(socket: TcpStream, server_name: &str, root: &str) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let client = ClientConnection::new(Arc::new(config), server_name.to_owned().try_into().unwrap());
    StreamOwned::new(client.unwrap(), socket)
}

pub fn get(host: &str) -> String {
    format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

/// Sends `request`, and returns the head and the body of its response.
pub fn exchange(stream: &mut (impl Read + Write), request: impl AsRef<[u8]>) -> (String, String) {
    stream.write_all(request.as_ref()).unwrap();
    response(stream)
}

pub fn response(stream: &mut impl Read) -> (String, String) {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(reader.read_line(&mut head).unwrap() > 0, "the response ends after {head:?}");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).unwrap();
    (head, String::from_utf8(body).unwrap())
}

/// The status and the cause of the refusal that `request` gets.
pub fn refusal(stream: &mut (impl Read + Write), request: impl AsRef<[u8]>) -> String {
    let head = exchange(stream, request).0;
    let cause = head.lines().find_map(|line| line.strip_prefix("x-agent-box-cause: "));
    format!("{} {}", &head[9..12], cause.unwrap_or("unexplained"))
}
