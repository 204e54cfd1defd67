/** What a job's owner can ask to be told of. A run that ends any way but well counts as both `end` and `fail`. */
export const NOTICE_EVENTS = ["start", "end", "fail", "preempt", "idle"] as const;
export type NoticeEvent = (typeof NOTICE_EVENTS)[number];
