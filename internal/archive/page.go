package archive

import "github.com/fuseline/fuseline/internal/history"

// defaultLimit is for a question that sets none.
const defaultLimit = 100

// pager fills a page.
type pager struct {
	history.Page
	limit, bytes int
}

func newPager(limit int) *pager {
	if limit <= 0 {
		limit = defaultLimit
	}
	return &pager{limit: limit}
}

// add reports whether there was room. There is always room for one.
func (p *pager) add(r history.Revision) bool {
	if n := len(p.Revisions); n == p.limit || n > 0 && p.bytes+len(r.JSON) > history.MaxPageBytes {
		return false
	}
	p.Revisions, p.bytes = append(p.Revisions, r), p.bytes+len(r.JSON)
	return true
}
