//! Roles that a caller cannot rise above, whatever it has been granted: its key's, and that of an agent's person.

use jiff::Timestamp;

use super::access::{Permission, Role};
use super::facts::Facts;
use super::grant::Grant;
use super::identity::Identity;
use super::reason::Reason;

/// What is left of a grant under its ceilings.
pub struct Lowered {
    /// Its role is the one that the backend is told, and it ends with the earliest of the grants behind it.
    pub grant: Grant,
    /// Where a custom role leaves none of the roles the lowest: those that a condition has to hold for.
    pub unranked: Vec<Role>,
}

/// `grant` has the permission.
pub fn lower(grant: &Grant, permission: &Permission, caller: &Identity, facts: &Facts) -> Result<Lowered, Reason> {
    let cap = caller.key_bounds.role;
    let role = match cap {
        None => grant.role,
        Some(cap) if !permission.is_given_to(cap) => return Err(Reason::KeyRoleLacksPermission),
        Some(cap) if grant.role.includes(cap) => cap,
        // Anyone who issues a key can name a custom role as its cap, so that must not pass for holding the role.
        Some(cap) if cap.is_custom() => grant.role.min(permission.lowest_role),
        Some(_) => grant.role,
    };
    let (mut left, mut of_person) = (Grant { role, ..grant.clone() }, None);
    if let Some(acts_for) = facts.acts_for() {
        let enough = |it: &&Grant| it.holds_at(facts.read_at) && permission.is_given_to(it.role);
        let best =
            acts_for.grants.iter().filter(enough).max_by_key(|it| (it.role, it.expires_at.unwrap_or(Timestamp::MAX)));
        let persons = best.ok_or(Reason::PersonLacksPermission)?;
        (left.role, of_person) = (left.role.min(persons.role), Some(persons.role));
        left.expires_at = left.expires_at.into_iter().chain(persons.expires_at).min();
    }
    let all = || [Some(grant.role), cap, of_person].into_iter().flatten();
    let lowest = || all().filter(|role| all().all(|other| other == *role || !role.includes(other)));
    let unranked = if lowest().all(|role| role == left.role) { Vec::new() } else { lowest().collect() };
    Ok(Lowered { grant: left, unranked })
}
