// What the portal's API answers, as far as the page reads it. /tollbook/v1/openapi.json describes all of it.

/** @typedef {string} RoleName `viewer`, `operator`, `admin`, `owner`, or a custom role. */
/** @typedef {{ project_id: string, subject: string, role: RoleName, for: string, approvers: string }} Eligibility */
/** @typedef {{ role: RoleName, for: string, reason: string, eligible_as: string }} RoleRequest */

/**
 * @template Item
 * @typedef {{ items: Item[], next: string | null, uses_known_until?: string | null, archived_until?: string | null,
 *   since?: string | null, until?: string | null }} Listing
 */

/**
 * @typedef {object} Me
 * @property {string} subject
 * @property {"sso" | "key"} credential
 * @property {string | null} key_project
 * @property {{ id: string, role: RoleName | null, from: string[], expires_at: string | null } | null} key
 * @property {string | null} imported_key_pattern
 * @property {boolean} is_portal_admin
 * @property {OwnRole[]} roles
 * @property {Eligibility[]} eligible
 * @property {Approval[]} role_requests
 * @property {boolean} decides_role_requests
 */

/**
 * @typedef {object} OwnRole
 * @property {string} project_id
 * @property {string} project_state
 * @property {RoleName} role
 * @property {string | null} group
 * @property {string | null} expires_at
 */

/**
 * @typedef {object} AuditEvent
 * @property {string} event_id
 * @property {string} occurred_at
 * @property {string} request_id
 * @property {string} operation_id
 * @property {string | null} project_id
 * @property {string | null} subject_type
 * @property {string | null} subject_id
 * @property {string | null} authentication_id
 * @property {string} outcome
 * @property {string[]} reasons
 * @property {boolean} enforced
 * @property {Details} [details]
 * @property {string} explanation
 * @property {Result} [result]
 */

/**
 * @typedef {object} Result
 * @property {string} outcome
 * @property {number | null} status
 * @property {number | null} grpc_status
 * @property {boolean | null} tool_error
 * @property {number | null} duration_ms
 * @property {string} [closed_because]
 */

/**
 * @typedef {object} Details
 * @property {string} [rule]
 * @property {Record<string, string[]>} [conditions]
 * @property {string} [source_ip]
 * @property {Record<string, string>} [params]
 * @property {Record<string, string>} [args]
 * @property {{ method: string, handshake?: boolean }} [mcp]
 * @property {Record<string, string>} [claims]
 * @property {{ subject: string, key?: string }} [refused]
 * @property {string} [group]
 * @property {RoleName} [role]
 * @property {string} [session]
 * @property {{ id: string, approver?: string }} [approval]
 * @property {Change} [change]
 * @property {{ event_id: string }} [closed]
 */

/**
 * @typedef {object} Activity
 * @property {string} since
 * @property {string} until
 * @property {string} counted_since
 * @property {boolean} is_complete
 * @property {string[]} gaps
 * @property {boolean} has_uncounted_rows
 * @property {number} bucket_seconds
 * @property {number} requests
 * @property {{ start: string, counts: Record<string, number> }[]} buckets
 * @property {{ subject: string, requests: number, refused: number }[]} callers
 * @property {Operation[]} operations
 * @property {number} operation_count
 * @property {{ source_ip: string, requests: number, last_at: string }[]} addresses
 * @property {Refusal[]} refusals
 * @property {number} refusal_count
 * @property {{ requests: number, kind_count: number, exceeds_period: boolean, kinds: Unrecorded[] }} unrecorded
 */

/** @typedef {{ project_id: string | null, operation_id: string, requests: number, refused: number, last_at: string }} Operation */

/**
 * @typedef {object} Refusal
 * @property {string | null} subject
 * @property {string | null} project_id
 * @property {string} operation_id
 * @property {string} outcome
 * @property {string} reason
 * @property {string} meaning
 * @property {number} requests
 * @property {number} unrecorded
 * @property {string} last_at
 */

/**
 * @typedef {object} Health
 * @property {string} now
 * @property {{ number: number, covers_until: string, hash: string } | null} seal
 * @property {import("./signing-report.js").Signing | null} signing
 * @property {Activity} shadow
 * @property {{ project_id: string | null, operation_id: string, requests: number, unwatched: number }[]} unwatched
 */

/** @typedef {{ requests: number } & Record<"error" | "why" | "operation_id" | "subject" | "method" | "host" | "path", string>} Unrecorded */
/** @typedef {{ since: string, until: string, items: UsageCount[], notes: string[] }} Usage */
/** @typedef {{ subject: string | null, project: string | null, requests: number }} UsageCount */

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {"pending" | "granted" | "denied" | "used" | "expired" | "withdrawn"} state
 * @property {string} subject
 * @property {string} authentication_id
 * @property {string} project
 * @property {string} operation
 * @property {string} method
 * @property {string} host
 * @property {string} target
 * @property {string | null} tool
 * @property {string} requested_at
 * @property {string} expires_at
 * @property {string | null} decided_by
 * @property {string | null} decided_at
 * @property {string | null} withdrawn_by
 * @property {string | null} withdrawal_reason
 * @property {string | null} reason
 * @property {string | null} used_by
 * @property {RoleRequest | null} role_request
 * @property {"revoked" | "expired" | "rotated" | null} key_ended
 */

/** @typedef {{ name: string, value: string }} Argument */
/** @typedef {Approval & { arguments: Argument[], argument_count: number }} Listed */

/** @typedef {{ rule: string, expression: string, result: string, cause: string | null }} Condition */

/**
 * @typedef {Approval & { headers: string[], body: string, terms: string[], conditions: Condition[],
 *   cannot_decide: string | null, cannot_grant: string | null, decision_event: string | null,
 *   result?: Result }} Review
 */

/**
 * @typedef {object} Key
 * @property {string} credential_id
 * @property {string} subject
 * @property {string} status
 * @property {number} version
 * @property {string} not_before
 * @property {string | null} expires_at
 * @property {string | null} project_id
 * @property {string | null} role Its cap.
 * @property {string[]} from The address ranges that it is bound to, if any.
 * @property {string | null} grace_until
 * @property {string | null} [cannot_rotate]
 * @property {string | null} issued_by
 * @property {string | null} [last_used_at]
 */

/**
 * @typedef {object} Grant
 * @property {string} project_id
 * @property {string} subject
 * @property {RoleName} role
 * @property {string | null} eligible_as
 * @property {string} status
 * @property {string | null} expires_at
 * @property {number} version Counts the changes to all of its subject's roles in the project.
 * @property {number} grant_version
 * @property {string | null} last_used_at
 */

/** @typedef {{ requests: number, unit: string, used: number, resets_at: string }} LimitWindow */
/** @typedef {{ subject: string, windows: LimitWindow[], version: number }} Limit */
/** @typedef {{ programs: string[], keys: Key[] | null, limits: Limit[] | null, is_complete: boolean }} Guests */
/** @typedef {{ project_id: string, state: string, version: number, created_at: string }} Project */
/**
 * @typedef {object} Subject
 * @property {string} subject
 * @property {string} state
 * @property {number} version
 * @property {string} created_at
 * @property {string | null} disabled_as Another name of its person, which shuts it out.
 */

/**
 * @typedef {object} Change
 * @property {string} event_id
 * @property {string} changed_at
 * @property {string} actor
 * @property {string} [on_behalf_of]
 * @property {string} [reason]
 * @property {string} action
 * @property {string | null} [project_id]
 * @property {string | null} [subject]
 * @property {string} [group_id]
 * @property {string} [approval_id]
 * @property {string | null} [credential_id]
 * @property {Record<string, any> | null} [before]
 * @property {Record<string, any>} after
 */

export {};
