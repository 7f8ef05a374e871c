package verdicts

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
)

// ErrFull means that there is no room for another hold, or another follow-up.
var ErrFull = jobs.ErrFull

// FollowUp stores a follow-up, or returns ErrFull. Its key names the revision, so
// a run that is repeated makes no second one.
func (w *Writer) FollowUp(ctx context.Context, j *verification.Job) error {
	job := jobs.Job{Kind: KindFollowUp, Key: revisionID(j.Verdict)}
	if err := WriteJob(&job, j); err != nil {
		return err
	}
	if err := w.create(ctx, job); !errors.Is(err, jobs.ErrExists) {
		return err
	}
	return nil
}

// AnnounceLater has a fuser announce a revision that no run stored, and follow up its
// unheard providers. It is given those before it. The request is gone by then, so the
// job is made from the verdict and today's config.
func (s *Store) AnnounceLater(ctx context.Context, cfg *config.Config, stored *history.Revision, earlier []history.Revision) error {
	found, err := decodeStored(stored)
	if err != nil {
		return err
	}
	r := found.Revision
	tenant, feature := cfg.Tenants[r.Tenant], cmp.Or(cfg.Features[r.Feature], cfg.Features[config.DefaultFeature])
	if tenant == nil {
		tenant = &config.Tenant{Name: r.Tenant} // a fuser's config may have it
	}
	class, _ := lanes.ParseClass(r.Class) // the class of a job means nothing
	job := &verification.Job{Verdict: r, Unannounced: true, Pending: []verification.Pending{}, Order: &verification.Order{
		Tenant: r.Tenant, ID: r.ID, Phone: r.Phone, Account: r.Account, Country: r.Country, Class: class, Metadata: r.Metadata,
		BodyHash: found.BodyHash, Received: cmp.Or(found.Received, r.DecidedAt), Plan: PlanFor(cfg, tenant, feature, r.Country),
		Listed: Listed(tenant, feature, r.Phone),
	}}
	before, err := decodeArchived(earlier, 1)
	if err != nil {
		return err
	}
	job.Allowed = slices.ContainsFunc(before, func(f Found) bool { return f.Decision == string(fusion.Allow) })
	if err := s.Writer(job.Order).FollowUp(ctx, job); !errors.Is(err, ErrErased) {
		return err
	}
	return nil
}

// create is jobs.Store.Create, through an outage.
func (w *Writer) create(ctx context.Context, job jobs.Job) (refusal error) {
	err := w.Persist(ctx, func(ctx context.Context) error {
		err := w.store.jobs.Create(ctx, job)
		if errors.Is(err, jobs.ErrExists) || errors.Is(err, jobs.ErrFull) {
			refusal, err = err, nil
		}
		return err
	})
	return errors.Join(refusal, err)
}
