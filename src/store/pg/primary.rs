//! Which of the URL's hosts to use. These are pure rules; `hosts` does the asking.
//!
//! After a failover the old primary can come back, still writable and with stale facts. A change
//! made there would be reported and have no effect, and a gate there would admit revoked keys.
//! Each promotion starts a later timeline, so we compare the hosts' timelines and never go back.

use jiff::Timestamp;

use crate::config::database::SessionAttrs;

/// What a server says of itself at login.
#[derive(Debug, Clone)]
pub struct Server {
    /// As the URL names it.
    pub host: String,
    /// Servers are told apart by when they started, since an address can pass from one to another.
    pub started: Timestamp,
    pub is_standby: bool,
    pub is_writable: bool,
    /// Asked for only where the URL has several hosts. Some managed services do not tell.
    pub timeline: Option<Timeline>,
}

#[derive(Debug, Clone, Copy)]
pub struct Timeline {
    /// The system identifier, which a primary shares with its standbys.
    pub cluster: i64,
    pub number: i64,
}

impl Server {
    pub fn is(&self, other: &Self) -> bool {
        self.started == other.started
    }

    /// Whether this server's history includes a promotion that `other`'s lacks.
    pub fn is_later_than(&self, other: &Self) -> bool {
        self.timeline
            .zip(other.timeline)
            .is_some_and(|(ours, theirs)| ours.cluster == theirs.cluster && ours.number > theirs.number)
    }

    /// A standby is never replaced: it lags, and then follows the new timeline.
    pub fn replaces(&self, other: &Self) -> bool {
        !other.is_standby && self.is_later_than(other)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Want {
    /// The writable server with the latest timeline.
    Primary,
    /// The same, but only if no other host is writable.
    SolePrimary,
    /// The first host that suits, unless it is a primary that has been replaced.
    Reader(SessionAttrs),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    NoneSuits,
    /// `latest` is the host with the latest timeline, if that can be told.
    SeveralWritable {
        hosts: Vec<String>,
        latest: Option<String>,
    },
    Replaced {
        stale: String,
        by: String,
    },
}

/// What a process remembers between connections.
#[derive(Default)]
pub struct LastPrimary {
    server: Option<Server>,
    is_doubted: bool,
}

impl LastPrimary {
    /// A primary that has lost its standby to a promotion still takes logins; only its commits hang.
    /// So after a statement has hung, its answer alone no longer ends a search.
    pub fn doubt(&mut self) {
        self.is_doubted = true;
    }

    /// Whether a search for the primary need not wait for the other hosts, which may be hung.
    pub fn is_settled_by(&self, answer: &Server) -> bool {
        let settles = |last: &Server| answer.is_later_than(last) || (answer.is(last) && !self.is_doubted);
        answer.is_writable && self.server.as_ref().is_some_and(settles)
    }

    /// The index of the server to use, among those that answered, in the URL's order.
    pub fn choose(&mut self, servers: &[&Server], want: Want) -> Result<usize, Refusal> {
        let replacement = |server: &Server| servers.iter().copied().chain(&self.server).find(|it| it.replaces(server));
        let attrs = match want {
            Want::Reader(attrs) => attrs,
            Want::Primary | Want::SolePrimary => SessionAttrs::ReadWrite,
        };
        let suitable: Vec<_> = servers.iter().copied().enumerate().filter(|(_, server)| suits(server, attrs)).collect();
        let current: Vec<_> = suitable.iter().copied().filter(|(_, server)| replacement(server).is_none()).collect();
        let Some(&first) = current.first() else {
            let replaced = suitable.first().and_then(|&(_, stale)| Some((stale, replacement(stale)?)));
            return Err(replaced.map_or(Refusal::NoneSuits, |(stale, by)| Refusal::Replaced {
                stale: stale.host.clone(),
                by: by.host.clone(),
            }));
        };
        if let Want::Reader(attrs) = want {
            let standby = current.iter().find(|(_, server)| attrs == SessionAttrs::PreferStandby && server.is_standby);
            return Ok(standby.unwrap_or(&first).0);
        }

        let latest = current.iter().all(|(_, server)| server.is(first.1)).then_some(first);
        let in_use = current.iter().copied().find(|(_, server)| self.server.as_ref().is_some_and(|it| it.is(server)));
        let hosts = writable_hosts(servers);
        match latest.or(in_use) {
            Some((index, server)) if want == Want::Primary || hosts.len() == 1 => {
                *self = Self { server: Some(server.clone()), is_doubted: false };
                Ok(index)
            }
            _ => Err(Refusal::SeveralWritable { hosts, latest: latest.map(|(_, server)| server.host.clone()) }),
        }
    }
}

/// One host for each writable server: two poolers may lead to the same one.
pub fn writable_hosts(servers: &[&Server]) -> Vec<String> {
    let mut distinct: Vec<&Server> = Vec::new();
    for server in servers {
        if server.is_writable && !distinct.iter().any(|seen| seen.is(server)) {
            distinct.push(server);
        }
    }
    distinct.into_iter().map(|server| server.host.clone()).collect()
}

fn suits(server: &Server, attrs: SessionAttrs) -> bool {
    match attrs {
        SessionAttrs::Any | SessionAttrs::PreferStandby => true,
        SessionAttrs::ReadWrite => server.is_writable,
        SessionAttrs::ReadOnly => !server.is_writable,
        SessionAttrs::Primary => !server.is_standby,
        SessionAttrs::Standby => server.is_standby,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn primary(host: &str, started: i64, number: i64) -> Server {
        let (started, timeline) = (Timestamp::from_second(started).unwrap(), Some(Timeline { cluster: 7, number }));
        Server { host: host.to_owned(), started, is_standby: false, is_writable: true, timeline }
    }

    fn standby(host: &str, started: i64, number: i64) -> Server {
        Server { is_standby: true, is_writable: false, ..primary(host, started, number) }
    }

    fn afresh(servers: &[&Server], want: Want) -> Result<usize, Refusal> {
        LastPrimary::default().choose(servers, want)
    }

    fn using(server: &Server) -> LastPrimary {
        let mut last = LastPrimary::default();
        last.choose(&[server], Want::Primary).unwrap();
        last
    }

    fn both(latest: Option<&str>) -> Result<usize, Refusal> {
        Err(Refusal::SeveralWritable { hosts: vec!["a".into(), "b".into()], latest: latest.map(Into::into) })
    }

    #[test]
    fn of_two_writable_hosts_the_promoted_one_is_read_and_neither_is_changed() {
        let (old, new) = (primary("a", 9, 1), primary("b", 2, 2));
        assert_eq!(afresh(&[&old, &new], Want::Primary), Ok(1));
        assert_eq!(afresh(&[&new, &old], Want::Primary), Ok(0));
        assert_eq!(afresh(&[&old, &new], Want::Reader(SessionAttrs::Any)), Ok(1));
        assert_eq!(afresh(&[&old, &new], Want::SolePrimary), both(Some("b")));
    }

    #[test]
    fn a_replaced_primary_is_not_used_even_when_it_is_the_only_writable_host() {
        let (old, new) = (primary("a", 1, 1), primary("b", 2, 2));
        let replaced = Err(Refusal::Replaced { stale: "a".into(), by: "b".into() });
        assert_eq!(using(&new).choose(&[&old], Want::Primary), replaced);
        assert_eq!(afresh(&[&old, &standby("b", 3, 2)], Want::SolePrimary), replaced);
        assert_eq!(afresh(&[&old, &Server { is_writable: false, ..new }], Want::Primary), replaced);
    }

    #[test]
    fn writable_hosts_that_cannot_be_ordered_are_refused_unless_one_is_in_use() {
        let a = primary("a", 1, 2);
        for timeline in [a.timeline, None, Some(Timeline { cluster: 8, number: 5 })] {
            let b = Server { timeline, ..primary("b", 2, 0) };
            assert_eq!(afresh(&[&a, &b], Want::Primary), both(None));
            assert_eq!(using(&b).choose(&[&a, &b], Want::Primary), Ok(1));
            assert_eq!(using(&b).choose(&[&a, &b], Want::SolePrimary), both(None));
        }
    }

    #[test]
    fn two_ways_to_one_server_are_one_primary() {
        assert_eq!(afresh(&[&primary("a", 1, 1), &primary("b", 1, 1)], Want::SolePrimary), Ok(0));
    }

    #[test]
    fn only_the_trusted_primary_or_a_successor_ends_a_search_early() {
        let (a, restarted, promoted) = (primary("a", 1, 1), primary("a", 5, 1), primary("b", 2, 2));
        assert!(!LastPrimary::default().is_settled_by(&promoted));
        let mut last = using(&a);
        let settled = |last: &LastPrimary| [&a, &restarted, &promoted].map(|server| last.is_settled_by(server));
        assert_eq!(settled(&last), [true, false, true]);
        assert!(!last.is_settled_by(&standby("b", 2, 2)));
        last.doubt();
        assert_eq!(settled(&last), [false, false, true]);
        last.choose(&[&a], Want::Primary).unwrap();
        assert_eq!(settled(&last), [true, false, true]);
    }

    #[test]
    fn a_reader_gets_what_the_url_asks_for() {
        use SessionAttrs::*;
        let (a, b) = (primary("a", 1, 2), standby("b", 2, 1));
        for (attrs, index) in [(Any, 0), (Primary, 0), (ReadWrite, 0), (ReadOnly, 1), (Standby, 1), (PreferStandby, 1)]
        {
            assert_eq!(afresh(&[&a, &b], Want::Reader(attrs)), Ok(index), "{attrs:?}");
        }
        assert_eq!(afresh(&[&a], Want::Reader(PreferStandby)), Ok(0));
        assert_eq!(afresh(&[&a], Want::Reader(Standby)), Err(Refusal::NoneSuits));
        assert_eq!(afresh(&[&b], Want::Primary), Err(Refusal::NoneSuits));
    }
}
