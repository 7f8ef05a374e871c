// Package alerts tells operators what is wrong.
//
// Breaker transitions and conditions arrive on the record stream, and each starts
// or ends an alert. The [Manager] groups the alerts of one sort at one provider
// into an incident, and makes a [Notice] when that fires, changes or is resolved.
// [Render] puts a notice in the format of Slack, PagerDuty, Opsgenie or a webhook,
// and package deliver sends it to the incident's [Audience]. The [Watchdog] polls
// for conditions that nobody else would raise.
//
// An incident is announced once alerts stop joining it. It is resolved once all of
// them have been over for a while, which is longer each time that it comes back.
// Each incident is a job, so one fuser at a time works on it, and it survives the
// loss of any.
package alerts
