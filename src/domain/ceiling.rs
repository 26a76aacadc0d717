//! Roles that a caller cannot rise above, whatever it has been granted: its key's, and that of an agent's person.

use jiff::Timestamp;

use super::access::Permission;
use super::facts::Facts;
use super::grant::Grant;
use super::identity::Identity;
use super::reason::Reason;

/// What is left of `grant`, which has the permission: the lowest of the roles, until the earliest of their ends.
pub fn lower(grant: &Grant, permission: &Permission, caller: &Identity, facts: &Facts) -> Result<Grant, Reason> {
    if caller.key_bounds.role.is_some_and(|cap| !permission.is_given_to(cap)) {
        return Err(Reason::KeyRoleLacksPermission);
    }
    let mut left = Grant { role: caller.key_bounds.cap(grant.role), ..grant.clone() };
    if let Some(acts_for) = facts.acts_for() {
        let enough = |it: &&Grant| it.holds_at(facts.read_at) && permission.is_given_to(it.role);
        let best =
            acts_for.grants.iter().filter(enough).max_by_key(|it| (it.role, it.expires_at.unwrap_or(Timestamp::MAX)));
        let persons = best.ok_or(Reason::PersonLacksPermission)?;
        left.role = left.role.min(persons.role);
        left.expires_at = left.expires_at.into_iter().chain(persons.expires_at).min();
    }
    Ok(left)
}
