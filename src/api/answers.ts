// scripts/describe-answers.mjs turns these types, with their comments, into the schemas of the OpenAPI document.
import type { DryRun, Explanation, Job } from "../model/job.js";
import type {
  AuditEntry,
  DaemonStatus,
  NodeStatus,
  PolicySettings,
  Reloaded,
  Reservation,
  UsageRow,
  User,
} from "../model/lab.js";
import type { LogPart } from "../model/log-part.js";
import type { OutsideUsageRow } from "../model/outside.js";
import type { Overview, StreamMessage } from "../model/overview.js";
import type { Project } from "../model/project.js";
import type { History } from "../model/sample.js";

export interface Failure {
  error: string;
}

/** What each route answers, by its name: JSON of a type, or bytes of a media type. */
export interface Answers {
  listJobs: Job[];
  submitJobs: Job[];
  dryRun: DryRun[];
  adoptProcess: Job;
  getJob: Job;
  explainJob: Explanation;
  waitForJob: Job[];
  waitForJobs: Job[];
  changeJob: Job[];
  cancelJob: Job[];
  pauseJob: Job[];
  resumeJob: Job[];
  requeueJob: Job[];
  startStep: Job[];
  endStep: Job[];
  readLog: "text/plain";
  readLogPart: LogPart;
  attachToJob: "application/x-ndjson";
  joinStream: "application/octet-stream";
  interruptJob: Job[];
  writeStdin: object;
  readStdout: "application/octet-stream";
  readStderr: "application/octet-stream";
  getStatus: DaemonStatus;
  getPolicy: PolicySettings;
  changePolicy: PolicySettings;
  listNodes: NodeStatus[];
  drainNode: NodeStatus;
  forgetNode: { name: string };
  listUsers: User[];
  changeUser: User;
  resetUser: User;
  listProjects: Project[];
  changeProject: Project;
  removeProject: { name: string };
  deleteLog: { freedBytes: number };
  deleteOwnLogs: { freedBytes: number };
  listChanges: AuditEntry[];
  reload: Reloaded;
  getUsage: UsageRow[];
  getOutsideUsage: OutsideUsageRow[];
  listReservations: Reservation[];
  reserve: Reservation & { warning: string | null };
  cancelReservation: Reservation;
  issueToken: { token: string; expiresAt: string; user: string; url: string };
  revokeTokens: { revoked: number };
  stop: { pid: number; running: number; queued: number };
  getOverview: Overview;
  getHistory: History;
  getCaller: { user: string | null; admin: boolean };
  getOpenApi: { openapi: string; [part: string]: unknown };
  openStream: StreamMessage;
  /** What any route answers when it is refused. */
  failure: Failure;
}
