package archive

import "github.com/fuseline/fuseline/internal/history"

// Has reports for each key whether a verification is kept under it.
func (a *Archive) Has(keys []string) ([]bool, error) {
	has, now := make([]bool, len(keys)), a.options.now()
	err := a.read(func(v *view) error {
		for i, key := range keys {
			x, err := v.holder(v.sum(key))
			if err != nil {
				return err
			}
			has[i] = x != nil && !v.expired(x, now)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return has, nil
}

// Get returns what is kept under a key, which has no revisions if that is nothing. It leaves out the notes.
func (a *Archive) Get(key string) (history.Verification, error) { return a.get(key, false) }

// Whole is Get with the notes.
func (a *Archive) Whole(key string) (history.Verification, error) { return a.get(key, true) }

func (a *Archive) get(key string, withNotes bool) (found history.Verification, _ error) {
	err := a.read(func(v *view) error {
		x, err := v.holder(v.sum(key))
		if err != nil || x == nil || v.expired(x, a.options.now()) {
			return err
		}
		records, err := v.records(x)
		for _, r := range records {
			found.Revisions = append(found.Revisions, r.Revision)
		}
		found.Feedback, found.LateCost = x.Feedback, x.LateCost
		if withNotes && err == nil {
			found.Notes, err = v.notes(x)
		}
		return err
	})
	if err != nil {
		return history.Verification{}, err
	}
	return found, nil
}
