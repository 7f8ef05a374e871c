package erasure

import (
	"context"
	"errors"
	"slices"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// Kind is a kind of job that can hold a person's data. Its state must name the
// person as [history.Person.MayBeIn] expects.
type Kind struct {
	Name string
	// Requests says whom a job is about.
	Requests func(*jobs.Job) ([]history.Request, error)
	// Strip, if set, takes the person out of a job, and says whether it must still run.
	Strip func(*jobs.Job) (mustRun bool, err error)
}

// removed is what a sweep found.
type removed struct {
	// keys are the verifications'.
	keys map[string]bool
	// jobs counts by kind.
	jobs map[string]int
}

// sweep removes from the streams what an erasure covers, in the order in which a
// request moves through them. A store that fails does not spare the others.
func (s *Service) sweep(ctx context.Context, person history.Person, e history.Erasure, known survey) (removed, error) {
	r := removed{keys: map[string]bool{}, jobs: map[string]int{}}
	found := func(key string) { r.keys[key] = true }
	for _, key := range known.keys {
		found(key)
	}
	faults := []error{s.verdicts.EraseOrders(ctx, person, e.At, found)}
	for _, kind := range verificationKinds {
		faults = append(faults, s.jobs.Sweep(ctx, kind, person.MayBeIn, r.counting(func(j *jobs.Job) (jobs.Fate, error) {
			job, err := verdicts.ReadJob(j)
			if err != nil || !e.Covers(verdicts.RequestOf(job.Order)) {
				return jobs.Keep, err
			}
			found(verdicts.KeyOf(job.Order))
			return jobs.Remove, nil
		})))
	}
	faults = append(faults, s.verdicts.EraseRevisions(ctx, person, e.At, known.keys, known.tail, found))
	for _, kind := range s.kinds {
		faults = append(faults, s.jobs.Sweep(ctx, kind.Name, person.MayBeIn, r.counting(func(j *jobs.Job) (jobs.Fate, error) { return kind.judge(j, e) })))
	}
	return r, errors.Join(faults...)
}

var verificationKinds = []string{verdicts.KindHold, verdicts.KindFollowUp}

// counting counts the jobs that judge does not keep: once each, however often it is asked.
func (r removed) counting(judge func(*jobs.Job) (jobs.Fate, error)) func(*jobs.Job) (jobs.Fate, error) {
	counted := map[[2]string]bool{}
	return func(j *jobs.Job) (jobs.Fate, error) {
		fate, err := judge(j)
		if name := [2]string{j.Queue, j.Key}; err == nil && fate != jobs.Keep && !counted[name] {
			counted[name] = true
			r.jobs[j.Kind]++
		}
		return fate, err
	}
}

func (k Kind) judge(j *jobs.Job, e history.Erasure) (jobs.Fate, error) {
	requests, err := k.Requests(j)
	if err != nil || !slices.ContainsFunc(requests, e.Covers) {
		return jobs.Keep, err
	}
	if k.Strip != nil {
		if mustRun, err := k.Strip(j); mustRun || err != nil {
			return jobs.Replace, err
		}
	}
	return jobs.Remove, nil
}
