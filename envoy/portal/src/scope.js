// Which project the views are about, and what the user may do there. The API decides; this only chooses what to offer,
// and says why the rest is not.

import { addressWith, choice } from "../../shared/src/address.js";
import { select } from "../../shared/src/forms.js";
import { compare } from "../../shared/src/table.js";
import { BUILT_IN_ROLES, kindOf, mistakeInProjectId } from "./names.js";
import { recognizeImportedTokens } from "./tokens.js";

/** @import { Api } from "./api.js" */
/** @import { Listing, Me, Project } from "./types.js" */
/** @typedef {Awaited<ReturnType<typeof loadScope>>} Scope */
/** @typedef {"read" | "issue" | "revokeKey" | "grant" | "revokeRole"} Action */

/** In the address, where no project at all would mean the reader's own. */
export const ALL_PROJECTS = "*";
const LONGEST_PAGE = 1000;

/** @param {Api} api */
export async function loadScope(api) {
  /** @type {Me} */
  let me;
  /** @type {Listing<Project> | undefined} Without it, an administrator still has "All projects". */
  let all;
  let [asked, answered] = [0, 0];

  async function reload() {
    const turn = ++asked;
    /** @type {Me} */
    const found = await api.get(["me"]);
    const list = found.is_portal_admin ? api.get(["projects"], { limit: LONGEST_PAGE }).catch(() => all) : undefined;
    const projects = await list;
    if (turn < answered) return;
    [me, all, answered] = [found, projects, turn];
    recognizeImportedTokens(me.imported_key_pattern);
  }
  await reload();

  const hasCustomCap = () => !BUILT_IN_ROLES.includes(me.key?.role ?? "owner");
  const own = () => me.roles.filter(({ role }) => ["admin", "owner"].includes(role) && !hasCustomCap());
  const projects = () => new Set([...own(), ...(all?.items ?? [])].map((item) => item.project_id));
  /** @param {string | null} project */
  const roleIn = (project) => me.roles.find((it) => it.project_id === project && BUILT_IN_ROLES.includes(it.role));
  /** @param {string | null} project */
  const manages = (project) => me.is_portal_admin || projects().has(project ?? "");
  /** @param {string | null} project */
  const isArchived = (project) =>
    (all?.items.find((it) => it.project_id === project)?.state ?? roleIn(project)?.project_state) === "archived";

  /** Empty for all projects. */
  function current() {
    const first = own().find(({ role }) => role === "owner") ?? own().at(0);
    if (choice("project") === ALL_PROJECTS) return "";
    return choice("project") || (me.is_portal_admin ? "" : (first?.project_id ?? ""));
  }

  /** @param {string} project */
  function whyNotManaged(project) {
    if (me.key_project && me.key_project !== project) return `Your key works in ${me.key_project} only.`;
    if (me.key?.role && me.key.role !== "admin" && me.key.role !== "owner") {
      return `Your key is capped at the role ${me.key.role}, so it administers no project.`;
    }
    const yours = roleIn(project)
      ? `Your role there is ${roleIn(project)?.role}`
      : "You are neither, or it does not exist";
    return `Only the admins and owners of ${project} can see or change this. ${yours}.`;
  }

  /**
   * Why the user cannot do that in a project, if they cannot.
   * @param {string | null} project
   * @param {Action} action
   */
  function obstacle(project, action) {
    const mistake = project && mistakeInProjectId(project);
    if (mistake) return mistake;
    if (me.is_portal_admin) {
      return project && all && !all.next && !projects().has(project) ? `There is no project ${project}.` : undefined;
    }
    if (!project) return "Only the portal's administrators can see or change this.";
    if (!manages(project)) return whyNotManaged(project);
    if (action === "read") return undefined;
    if (["agent", "mcp_client"].includes(kindOf(me.subject))) return "An agent or an MCP client can only read here.";
    if ((action === "grant" || action === "revokeRole") && roleIn(project)?.role !== "owner") {
      return `Only an owner of ${project} can change its roles.`;
    }
    if ((action === "grant" || action === "issue") && isArchived(project)) {
      return `Project ${project} is archived, so access can only be taken away. A portal administrator can restore it.`;
    }
    if (action === "grant" && me.key?.from.length) return "A key that is bound to addresses cannot grant a role.";
    return undefined;
  }

  return {
    get me() {
      return me;
    },
    get isAdmin() {
      return me.is_portal_admin;
    },
    get projects() {
      return projects();
    },
    get managesAny() {
      return me.is_portal_admin || own().length > 0;
    },
    current,
    manages,
    roleIn,
    isArchived,
    obstacle,
    reload,

    /**
     * @param {{ project: string }} approval A held request.
     * @returns {string | false} Denying is always possible.
     */
    whyNoApproval: ({ project }) =>
      isArchived(project) && !me.is_portal_admin && `Project ${project} is archived, so this can only be denied.`,

    /** Differs whenever the views should offer something else. */
    standing: () => JSON.stringify([me.is_portal_admin, me.decides_role_requests, me.roles, all?.items]),

    /**
     * What the user hands out in a project lasts no longer than this.
     * @param {string | null} project
     */
    ownEnd(project) {
      const ends = [roleIn(project)?.expires_at, kindOf(me.subject) !== "user" && me.key?.expires_at];
      const times = ends.flatMap((end) => (end && !me.is_portal_admin ? [Date.parse(end)] : []));
      return times.length ? Math.min(...times) : undefined;
    },

    /**
     * The page may have offered what the user has lost since.
     * @param {string[]} path Of a request that the gate has refused.
     * @param {boolean} isChange
     */
    async causeOfRefusal([first, project, list], isChange) {
      await reload().catch(() => undefined);
      if (["me", "approvals"].includes(first) || list === "role-requests") return undefined;
      const isInProject = first === "projects" && list && !["archive", "restore"].includes(list);
      return obstacle(isInProject ? project : null, !isChange ? "read" : list === "roles" ? "grant" : "issue");
    },

    picker() {
      const ids = [...new Set([...projects(), current(), ...(me.is_portal_admin ? [""] : [])])].sort(compare);
      const menu = select(
        ids.map((id) => [id, id || "All projects"]),
        current(),
      );
      menu.className = "scope";
      menu.ariaLabel = "Project";
      menu.addEventListener("change", () => (location.hash = addressWith({ project: menu.value, key: "", event: "" })));
      return menu;
    },
  };
}
