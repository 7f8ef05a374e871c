package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"golang.org/x/mod/sumdb/tlog"
)

// ExportTenant is [Log.Export] for the records whose "tenant" is this one, and
// the gaps. Its proof holds nothing of any other record but hashes. It shows
// that none of the tenant's is missing, from where the log links tenants on.
func (l *Log) ExportTenant(ctx context.Context, w io.Writer, tenant string, r Range) error {
	p, err := l.newSelectionWriter(w, tenant, r.Checkpoint)
	if err != nil {
		return err
	}
	p.from, p.to = r.From, r.To
	first, end, err := l.indexes(r.From, r.To, p.size)
	if err != nil {
		return err
	}
	if p.last, err = l.lastOf(tenant, p.size); err != nil {
		return err
	}
	// before is found by the link of the tenant's first record from the range on.
	before, after := p.last, int64(noRecord)
	err = l.scan(ctx, first, p.size, func(line []byte, place link) (bool, error) {
		inRange := place.index < end
		ours := tenantOf(line) == tenant
		if ours && place.ofTenant && place.tenantPrev < first {
			before = place.tenantPrev
		}
		if inRange && !place.salted {
			p.unlinkedUntil = place.time
		}
		switch {
		case inRange && (ours || isGap(line)), place.index == end && gapBeganBefore(line, r.To):
			return true, p.add(line, place.index)
		case !inRange && ours && place.ofTenant:
			after = place.index
			return false, nil
		}
		return inRange || place.index < p.last, nil
	})
	if err != nil {
		return err
	}
	return p.finish(before, after)
}

// ExportReceipt writes the records at these indexes, which rise, as the receipt
// of a tenant's verification. Each must be about that verification, or be a
// "config.policy" of that tenant or of nobody. [Verify] shows that they are in the log.
func (l *Log) ExportReceipt(w io.Writer, tenant, id string, indexes []int64, checkpoint []byte) error {
	p, err := l.newSelectionWriter(w, tenant, checkpoint)
	if err != nil {
		return err
	}
	if p.id = id; id == "" {
		return errors.New("a receipt needs an id")
	}
	for _, index := range indexes {
		if index < p.end || index >= p.size {
			return fmt.Errorf("audit record %d is out of order, or not released", index)
		}
		record, err := l.record(index)
		if err != nil {
			return err
		}
		if owner := tenantOf(record.line); owner != "" && owner != tenant {
			return fmt.Errorf("audit record %d is another tenant's", index)
		}
		if err := p.add(record.line, index); err != nil {
			return err
		}
	}
	return p.finish(noRecord, noRecord)
}

// scan hands on the records from first to end for as long as use wants more.
func (l *Log) scan(ctx context.Context, first, end int64, use func([]byte, link) (more bool, _ error)) error {
	for chunk, err := range l.chunks(first, end) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for line := range bytes.Lines(chunk) {
			line = line[:len(line)-1]
			place, err := parseLink(line)
			if err != nil {
				return fmt.Errorf("an audit record after %d is damaged", first)
			}
			if more, err := use(line, place); !more || err != nil {
				return err
			}
		}
	}
	return nil
}

// selectionWriter writes a selection of records. Its statement's first and end
// are those of the lines so far.
type selectionWriter struct {
	statement
	log    *Log
	out    *bufio.Writer
	since  *since
	digest hash.Hash
	line   []byte
}

func (l *Log) newSelectionWriter(w io.Writer, tenant string, checkpoint []byte) (*selectionWriter, error) {
	if tenant == "" {
		return nil, errors.New("no tenant is named")
	}
	s, err := l.statement(l.Released())
	p := &selectionWriter{statement: s, log: l, out: bufio.NewWriterSize(w, chunkSize), digest: sha256.New()}
	p.tenant = tenant
	if err == nil && checkpoint != nil {
		p.since, err = l.proveSince(checkpoint, s.size)
	}
	return p, err
}

func (w *selectionWriter) add(record []byte, index int64) error {
	if w.lines == 0 {
		w.first, w.end = index, index
	}
	skipped, err := w.log.run(w.end, index)
	if err != nil {
		return err
	}
	w.lines, w.end = w.lines+1, index+1
	addIndex(w.digest, index)
	w.line = append(appendWithProof(w.line[:0], record, skipped), '\n')
	_, err = w.out.Write(w.line)
	return err
}

func addIndex(digest hash.Hash, index int64) { fmt.Fprintf(digest, "%d\n", index) }

// finish writes the last line, with the tenant's records next to the range.
func (w *selectionWriter) finish(before, after int64) (err error) {
	if w.lines == 0 {
		w.first, w.end = before+1, before+1
	}
	w.indexes = tlog.Hash(w.digest.Sum(nil))
	signed, signErr := w.sign(w.log.signer)
	t := trailer{Type: trailerType, Version: selectionVersion, Note: string(signed), Since: w.since}
	var leftErr, rightErr error
	t.Before, t.Left, leftErr = w.log.side(0, before, w.first)
	t.After, t.Right, rightErr = w.log.side(w.end, after, w.size)
	if err := errors.Join(signErr, leftErr, rightErr); err != nil {
		return err
	}
	if err := json.NewEncoder(w.out).Encode(t); err != nil {
		return err
	}
	return w.out.Flush()
}

// side covers the records from start to end, apart from the one that it quotes, if any.
func (l *Log) side(start, quoted, end int64) (line string, _ []tlog.Hash, _ error) {
	if quoted == noRecord {
		whole, err := l.run(start, end)
		return "", whole.hashes(), err
	}
	record, _, recordErr := l.linkedRecord(quoted)
	left, leftErr := l.run(start, quoted)
	right, rightErr := l.run(quoted+1, end)
	return string(record), append(left, right...).hashes(), errors.Join(recordErr, leftErr, rightErr)
}
