//! Carries an inspected WebSocket, and holds each of the client's messages to the rules and budgets in force.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use config::{Budget, Dialect, Ruling, Target};
use tokio::io::{AsyncRead, AsyncWrite, split};
use tokio::sync::Mutex;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::frames::{Head, MAX_CONTROL_BYTES, Sink, Source};
use super::inbound;
use super::reply::words;
use super::request::{describe, stage};
use crate::refusal::Refusal;
use crate::standing::Underway;
use crate::upstream::Route;
use crate::{Stream, limits};

const POLICY_VIOLATION: u16 = 1008;
const GOING_AWAY: u16 = 1001;

/// Why no more of the client's frames pass.
enum Stop {
    Ended,
    /// With the operation that it names, if that is known.
    Refused(Refusal, Option<String>),
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Ended
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal, None)
    }
}

/// The client's direction.
struct Outbound<'a, R, W, C> {
    route: &'a Route,
    request: &'a Underway,
    target: &'a Target<'a>,
    source: Source<R>,
    server: Sink<W>,
    /// Held by whoever is in the middle of a message.
    client: &'a Mutex<Sink<C>>,
    /// Those that the current message spends.
    budgets: Vec<Arc<Budget>>,
    /// Whether a message has begun, and whether it is text.
    in_message: bool,
    is_text: bool,
}

pub async fn relay(route: &Route, request: &Underway, client: impl Stream, server: impl Stream) {
    let Ok(target) = &request.target() else { return };
    let ((from_client, to_client), (from_server, to_server)) = (split(client), split(server));
    let client = &Mutex::new(Sink::new(to_client));
    let (source, server) = (Source::new(from_client), Sink::new(to_server));
    let outbound = Outbound {
        route,
        request,
        target,
        source,
        server,
        client,
        budgets: Vec::new(),
        in_message: false,
        is_text: false,
    };
    let inbound = async {
        let _ = inbound::carry(&route.connection, Source::new(from_server), client).await;
        client.lock().await.shutdown().await;
        Ok(())
    };
    // Only a refusal ends both directions. Otherwise the other may still have the closing frame to deliver.
    let _ = tokio::try_join!(outbound.carry(), inbound);
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin, C: AsyncWrite + Unpin> Outbound<'_, R, W, C> {
    async fn carry(mut self) -> Result<(), ()> {
        let stop = loop {
            if let Err(stop) = self.message().await {
                break stop;
            }
        };
        let Stop::Refused(refusal, operation) = stop else {
            self.server.shutdown().await;
            return Ok(());
        };
        self.route.connection.refuse(Some(self.record(operation.as_deref())), &refusal).written().await;
        let [reason, _] = words(&refusal, &self.route.connection.supervisor.box_name);
        let reason = &reason[..reason.floor_char_boundary(MAX_CONTROL_BYTES - 2)];
        let (close, farewell) = (OpCode::Control(Control::Close), [&POLICY_VIOLATION.to_be_bytes(), reason.as_bytes()]);
        let _ = self.server.send(close, Some([0; 4]), GOING_AWAY.to_be_bytes().into()).await;
        let _ = self.client.lock().await.send(close, None, farewell.concat()).await;
        Err(())
    }

    async fn message(&mut self) -> Result<(), Stop> {
        self.in_message = false;
        let mut head = self.data_head(false).await?;
        self.in_message = true;
        self.is_text = head.0.opcode == OpCode::Data(Data::Text);
        let grant = self.route.connection.grant()?;
        if grant.message_appetite(self.target).is_some() {
            return self.whole_message(head).await;
        }
        self.budgets = self.request.judge(&grant)?.budgets().to_vec();
        if self.is_text {
            self.request.begun.borrow_mut().add_unread();
        }
        match grant.message_ruling(self.target, self.is_text, &[]) {
            Some(ruling) => self.admit(&ruling, head.1).await?,
            None => self.charge(head.1)?,
        }
        if self.is_text && self.route.connection.supervisor.credentials.read_messages() {
            let (first, mut message) = (head.0.clone(), Vec::new());
            while head.1 <= (limits::SWAPPED_BYTES - message.len()) as u64 {
                self.source.read(&head, head.1 as usize, &mut message).await?;
                if head.0.is_final {
                    return self.send(first.opcode, first.mask, message).await;
                }
                head = self.data_head(true).await?;
                self.charge(head.1)?;
            }
            // It is too long to be a login, and goes on as it is.
            if head.0.opcode != first.opcode {
                self.server.frame(first, message).await?;
            }
        }
        loop {
            self.source.copy(&head, &mut self.server).await?;
            if head.0.is_final {
                return Ok(());
            }
            head = self.data_head(true).await?;
            self.charge(head.1)?;
        }
    }

    /// For rules that read the message.
    async fn whole_message(&mut self, mut head: Head) -> Result<(), Stop> {
        let (FrameHeader { opcode, mask, .. }, mut message) = (head.0.clone(), Vec::new());
        let appetite = self.route.connection.grant()?.message_appetite(self.target);
        let most = appetite.map_or(0, |appetite| appetite.limit()) + 1;
        loop {
            self.source.read(&head, most - message.len(), &mut message).await?;
            if head.0.is_final {
                break;
            }
            head = self.data_head(true).await?;
        }
        let (connection, is_whole) = (&self.route.connection, message.len() < most);
        let grant = connection.grant()?;
        self.budgets = self.request.judge(&grant)?.budgets().to_vec();
        let ruling = grant.message_ruling(self.target, self.is_text, &message);
        let outcome = match &ruling {
            Some(ruling) if is_whole || ruling.verdict.is_err() => self.admit(ruling, message.len() as u64).await,
            _ => Err(Refusal::now_inspected(&connection.place()).into()),
        };
        match (outcome, ruling) {
            (Ok(()), _) => self.send(opcode, mask, message).await,
            (Err(Stop::Refused(refusal, operation)), Some(ruling)) => {
                self.answer(refusal, operation, &ruling.dialect).await
            }
            (Err(stop), _) => Err(stop),
        }
    }

    /// Sends a whole message that has been allowed, with the secrets that it asks for.
    async fn send(&mut self, opcode: OpCode, mask: Option<[u8; 4]>, mut message: Vec<u8>) -> Result<(), Stop> {
        let (connection, outgoing) = (&self.route.connection, self.route.outgoing("GET", self.target));
        let credentials = &connection.supervisor.credentials;
        if self.is_text
            && credentials.read_messages()
            && let Some((new, names)) = credentials.swap_message(&outgoing, &message)?
        {
            let allowed = self.request.judge(&connection.grant()?)?;
            stage(self.route, self.record(None), &allowed, Some(&names)).written().await?;
            message = new.to_vec();
        }
        Ok(self.server.send(opcode, mask, message).await?)
    }

    /// Refuses one operation and leaves the socket open, if its protocol has a message for that.
    async fn answer(&mut self, refusal: Refusal, operation: Option<String>, dialect: &Dialect) -> Result<(), Stop> {
        let connection = &self.route.connection;
        let [message, advice] = words(&refusal, &connection.supervisor.box_name);
        let Some(answer) = dialect.answer(refusal.cause, &message, &advice) else {
            return Err(Stop::Refused(refusal, operation));
        };
        connection.refuse(Some(self.record(operation.as_deref())), &refusal).written().await;
        Ok(self.client.lock().await.send(OpCode::Data(Data::Text), None, answer.body).await?)
    }

    /// Spends a request and the first `bytes` of the message, and records it.
    async fn admit(&mut self, ruling: &Ruling, bytes: u64) -> Result<(), Stop> {
        let refused = |refusal| Stop::Refused(refusal, ruling.operation.clone());
        let allowed = ruling.verdict.as_ref().map_err(|denial| refused(denial.clone().into()))?;
        self.budgets.retain(|budget| !allowed.budgets().contains(budget));
        self.budgets.extend_from_slice(allowed.budgets());
        self.route.connection.supervisor.ledger.admit(&self.budgets, 1, bytes).map_err(refused)?;
        self.request.begun.borrow_mut().add(allowed);
        let permit = stage(self.route, self.record(ruling.operation.as_deref()), allowed, None).written().await;
        permit.map(drop).map_err(refused)
    }

    fn charge(&self, bytes: u64) -> Result<(), Refusal> {
        self.route.connection.supervisor.ledger.charge(&self.budgets, bytes)
    }

    /// Passes control frames on, up to the next data frame. Refuses what a server could read in two ways.
    async fn data_head(&mut self, continues: bool) -> Result<Head, Stop> {
        let malformed = || Stop::from(Refusal::malformed_frame(&self.route.connection.place()));
        loop {
            let head = match self.source.head().await {
                Err(error) if error.kind() == ErrorKind::InvalidData => return Err(malformed()),
                head => head?,
            };
            match head.0 {
                FrameHeader { rsv1, rsv2, rsv3, .. } if rsv1 || rsv2 || rsv3 => return Err(malformed()),
                FrameHeader { opcode: OpCode::Data(kind), .. } if (kind == Data::Continue) == continues => {
                    return Ok(head);
                }
                FrameHeader { opcode: OpCode::Control(_), is_final: true, .. }
                    if head.1 <= MAX_CONTROL_BYTES as u64 =>
                {
                    let allowed = self.request.judge(&self.route.connection.grant()?)?;
                    self.route.connection.supervisor.ledger.charge(allowed.budgets(), head.1)?;
                    self.source.copy(&head, &mut self.server).await?;
                }
                _ => return Err(malformed()),
            }
        }
    }

    fn record<'a>(&'a self, operation: Option<&'a str>) -> records::Request<'a> {
        let method = if self.in_message { "WEBSOCKET_TEXT" } else { "WEBSOCKET_FRAME" };
        records::Request { operation, ..describe(self.route, method, self.target.path()) }
    }
}
