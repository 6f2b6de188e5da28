//! Renders any event but a network decision.

use super::{OTHER_ACTIVITY, Renderer, close_record, open_body};
use crate::attribute::{self, ARGUMENTS, CAUSE, FILE, PARENT, PARENT_PID, PID, POLICY, PROGRAM};
use crate::event::{Action, Event, Field};
use crate::otlp::Json;

const FILE_SYSTEM_ACTIVITY: u32 = 1001;
const PROCESS_ACTIVITY: u32 = 1007;
const DETECTION_FINDING: u32 = 2004;
const APPLICATION_LIFECYCLE: u32 = 6002;
/// The fields for which the classes of programs and files have a place.
const MAPPED: [&str; 6] = [PROGRAM, PID, ARGUMENTS, PARENT, PARENT_PID, FILE];

impl Renderer {
    pub fn event(&mut self, json: &mut Json, event: &Event, policy: &str) {
        let (class, activity) = match event.action {
            Action::ProgramStart => (PROCESS_ACTIVITY, 1),
            Action::FileDenial => (FILE_SYSTEM_ACTIVITY, OTHER_ACTIVITY),
            Action::Finding => (DETECTION_FINDING, 1),
            Action::RunStart => (APPLICATION_LIFECYCLE, 3),
            Action::RunEnd => (APPLICATION_LIFECYCLE, 4),
            Action::Reload | Action::ReloadRefused => (APPLICATION_LIFECYCLE, 8),
            _ => (APPLICATION_LIFECYCLE, OTHER_ACTIVITY),
        };
        let is_notable = event.is_refused || matches!(event.action, Action::Finding | Action::Gap | Action::Count);
        self.open_record(json, event.time, is_notable);
        open_body(json, class, activity, event.time, is_notable);
        if activity == OTHER_ACTIVITY {
            json.word("activity_name", event.action.as_str());
        }
        self.particulars(json, event, class);
        json.object("policy", |json| json.text("uid", policy));
        json.optional_text("message", event.message.as_deref());
        let fields = || event.fields.iter().filter(|(name, _)| name != POLICY);
        let is_mapped = |name: &str| matches!(class, PROCESS_ACTIVITY | FILE_SYSTEM_ACTIVITY) && MAPPED.contains(&name);
        let mut unmapped = fields().filter(|(name, _)| !is_mapped(name)).peekable();
        if unmapped.peek().is_some() {
            let short = |name: &str| name.trim_start_matches("agent_box.").replace('.', "_");
            json.object("unmapped", |json| unmapped.for_each(|(name, value)| json.field(&short(name), value)));
        }

        self.open_attributes(json, event.action);
        json.word(attribute::OUTCOME, if event.is_refused { "refused" } else { "ok" });
        json.text(POLICY, policy);
        json.optional_text(attribute::REASON, event.message.as_deref());
        fields().for_each(|(name, value)| json.field(name, value));
        close_record(json);
    }

    /// What the event's class requires.
    fn particulars(&self, json: &mut Json, event: &Event, class: u32) {
        let process = |json: &mut Json, pid, program| {
            json.field("pid", event.field(pid).unwrap_or(&Field::Number(0)));
            json.optional_text("path", event.text(program));
        };
        // A finding's status is that of its triage: New.
        json.number("status_id", if event.is_refused && class != DETECTION_FINDING { 2u8 } else { 1 });
        if class == APPLICATION_LIFECYCLE {
            return json.object("app", |app| {
                app.text("uid", &self.run.container);
                app.optional_text("name", self.run.image.as_deref());
            });
        }
        json.object("device", |device| {
            // Virtual.
            device.number("type_id", 6u8);
            device.text("instance_uid", &self.run.container);
        });
        match class {
            PROCESS_ACTIVITY => {
                json.object("actor", |actor| actor.object("process", |json| process(json, PARENT_PID, PARENT)));
                json.object("process", |json| {
                    process(json, PID, PROGRAM);
                    if let Some(Field::List(arguments)) = event.field(ARGUMENTS) {
                        json.text("cmd_line", &arguments.join(" "));
                    }
                });
            }
            FILE_SYSTEM_ACTIVITY => {
                // Denied, and Blocked.
                json.number("action_id", 2u8);
                json.number("disposition_id", 2u8);
                json.object("actor", |actor| actor.object("process", |json| process(json, PID, PROGRAM)));
                json.object("file", |file| {
                    let path = event.text(FILE).unwrap_or_default();
                    file.text("name", path.rsplit('/').next().unwrap_or_default());
                    file.text("path", path);
                    file.number("type_id", 0u8);
                });
            }
            _ => json.object("finding_info", |finding| {
                finding.text("uid", &self.id);
                finding.optional_text("title", event.message.as_deref());
                finding.texts("types", event.text(CAUSE).as_slice());
            }),
        }
    }
}
