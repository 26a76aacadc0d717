//! Whether a tool's answer is an error, read from the response as it passes.

use serde::Deserialize;
use serde::de::IgnoredAny;

/// Of a JSON response, or of one event in a stream. The result of a longer answer is unknown.
pub const MAX_ANSWER_BYTES: usize = 1024 * 1024;

pub struct ToolAnswer {
    is_event_stream: bool,
    /// The JSON so far, or the event so far with its lines ended by `\n`.
    unread: Vec<u8>,
    last_was_return: bool,
}

pub enum Progress {
    /// It holds this many bytes meanwhile.
    Reading(usize),
    /// Whether it is an error, where the answer says.
    Done(Option<bool>),
}

#[derive(Deserialize)]
struct Response {
    result: Option<ToolResult>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    is_error: Option<bool>,
    /// A task, or a request for input, has none: the tool has not finished.
    content: Option<IgnoredAny>,
}

impl ToolAnswer {
    /// `None` for a response that is no MCP answer.
    pub fn of(content_type: &str) -> Option<Self> {
        let kind = content_type.split(';').next()?.trim().to_ascii_lowercase();
        let is_event_stream = kind == "text/event-stream";
        (is_event_stream || kind == "application/json").then_some(Self {
            is_event_stream,
            unread: Vec::new(),
            last_was_return: false,
        })
    }

    pub fn read(&mut self, chunk: &[u8], is_last: bool) -> Progress {
        if !self.is_event_stream {
            self.unread.extend_from_slice(chunk);
        } else if let Some(verdict) = self.read_events(chunk) {
            return Progress::Done(verdict);
        }
        match self.unread.len() {
            length if length > MAX_ANSWER_BYTES => Progress::Done(None),
            _ if is_last => Progress::Done(verdict(&self.unread).flatten()),
            _ => Progress::Reading(self.unread.capacity()),
        }
    }

    fn read_events(&mut self, chunk: &[u8]) -> Option<Option<bool>> {
        for &byte in chunk {
            let follows_return = std::mem::replace(&mut self.last_was_return, byte == b'\r');
            match byte {
                b'\n' if follows_return => {}
                b'\r' | b'\n' if self.unread.last().is_none_or(|last| *last == b'\n') => {
                    let event = std::mem::take(&mut self.unread);
                    let data =
                        event.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
                    if let Some(verdict) = verdict(&data.collect::<Vec<_>>().concat()) {
                        return Some(verdict);
                    }
                }
                b'\r' => self.unread.push(b'\n'),
                _ => self.unread.push(byte),
            }
        }
        None
    }
}

/// `None` for anything but a response, such as a note of progress.
fn verdict(json: &[u8]) -> Option<Option<bool>> {
    match serde_json::from_slice(json).ok()? {
        Response { error: Some(_), .. } => Some(Some(true)),
        Response { result, .. } => result.map(|result| result.is_error.or(result.content.map(|_| false))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_chunks(kind: &str, body: &str, size: usize) -> Option<bool> {
        let mut answer = ToolAnswer::of(kind).unwrap();
        let chunks = body.as_bytes().chunks(size).map(|chunk| (chunk, false)).chain([(&[][..], true)]);
        let mut done = chunks.filter_map(|(chunk, is_last)| match answer.read(chunk, is_last) {
            Progress::Done(verdict) => Some(verdict),
            Progress::Reading(_) => None,
        });
        done.next().unwrap()
    }

    #[test]
    fn the_verdict_is_the_same_however_the_answer_is_framed_and_cut() {
        for (json, expected) in [
            (r#"{"id":1,"result":{"content":[{"text":"\"isError\":true"}]}}"#, Some(false)),
            (r#"{"id":1,"result":{"content":[],"isError":true}}"#, Some(true)),
            (r#"{"id":1,"error":{"code":-32602}}"#, Some(true)),
            (r#"{"id":1,"result":{"task":{"taskId":"a"}}}"#, None),
            (r#"{"id":1,"result":{"content":["#, None),
        ] {
            for (size, end) in [1, 7, 4096].into_iter().flat_map(|size| ["\n", "\r\n", "\r"].map(|end| (size, end))) {
                let progress = r#"data: {"method":"notifications/progress","params":{"result":{"isError":true}}}"#;
                let data = json.replacen(',', ",\ndata:", 1);
                let events = format!(": ping\n\nid: 1\ndata:\n\n{progress}\n\nevent: message\ndata: {data}\n\n");
                assert_eq!(in_chunks("text/event-stream", &events.replace('\n', end), size), expected, "{json}");
                assert_eq!(in_chunks("application/json; charset=utf-8", json, size), expected, "{json}");
            }
        }
    }

    #[test]
    fn an_answer_past_the_bound_is_unknown() {
        let json = format!(r#"{{"result":{{"content":"{}","isError":true}}}}"#, "a".repeat(2 * MAX_ANSWER_BYTES));
        assert_eq!(in_chunks("application/json", &json, 16_384), None);
        assert_eq!(in_chunks("text/event-stream", &format!("data: {json}\n\n"), 16_384), None);
    }
}
