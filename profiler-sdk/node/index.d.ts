/**
 * Declares what kind of process this is, such as `worker`.
 * @param {string} type
 */
export function setProcessType(type: string): void;
/**
 * Declares what kind of thread this is, such as `io`.
 * @param {string} type
 */
export function setThreadType(type: string): void;
/**
 * Describes the whole process. A later value replaces an earlier one.
 * @param {string} key
 * @param {string} value
 */
export function setAttribute(key: string, value: string): void;
/**
 * Says that the process has reached a milestone. A repeat is ignored.
 * @param {string} name
 */
export function phase(name: string): void;
/**
 * Records this instant.
 * @param {string} name
 */
export function mark(name: string): void;
/**
 * Runs the body in an activity.
 * @template Result
 * @param {string} name
 * @param {() => Result} body
 * @returns {Result}
 */
export function activity<Result>(name: string, body: () => Result): Result;
/**
 * Runs the body with a named integer.
 * @template Result
 * @param {string} name
 * @param {number | bigint} integer
 * @param {() => Result} body
 * @returns {Result}
 */
export function value<Result>(name: string, integer: number | bigint, body: () => Result): Result;
/**
 * Runs the body with the ids of a trace and a span, of 32 and 16 hex digits.
 * @template Result
 * @param {string} traceId
 * @param {string} spanId
 * @param {() => Result} body
 * @returns {Result}
 */
export function span<Result>(traceId: string, spanId: string, body: () => Result): Result;
/**
 * Records a marker from now until the body has returned, or its promise has settled. The samples
 * during it are the body's alone.
 * @template Result
 * @param {string} name
 * @param {() => Result} body
 * @returns {Result}
 */
export function interval<Result>(name: string, body: () => Result): Result;
export type Call = (...words: (bigint | string | Buffer)[]) => bigint;
