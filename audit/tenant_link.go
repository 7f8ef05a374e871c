package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash"
	"strconv"
)

const (
	tenantPrevPrefix = `,"tenant_prev":`
	saltPrefix       = `,"salt":"`
	saltSize         = 12
	saltText         = saltSize / 3 * 4

	// noRecord is the tenant_prev of a tenant's first linked record.
	noRecord = -1
)

// tenantLink is what a record has for the sake of one tenant's export.
type tenantLink struct {
	// salted is set on every record of a log that links tenants. A proof gives
	// away the hashes of other tenants' records, and without a salt those could
	// be found by guessing an id and a few times.
	salted bool
	// ofTenant is set if the record has a tenantPrev: the index of the same
	// tenant's record before it. One that is left out breaks that chain.
	ofTenant   bool
	tenantPrev int64
}

func tenantOf(line []byte) string { return textMember(line, "tenant") }

// LinksTenants reports whether an entry with [Entry.LinkTenants] is in force.
func (l *Log) LinksTenants() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tip.linked
}

// saltMaker derives salts from the signing key, so that a restored log that is
// given the same entries again grows the same tree.
func (l *Log) saltMaker() hash.Hash { return hmac.New(sha256.New, []byte(l.keys.Private)) }

// appendTenantLink continues the line of g's next record. The store must be held open.
func (l *Log) appendTenantLink(line []byte, g *growth) ([]byte, error) {
	if tenant := tenantOf(line); tenant != "" {
		last, known := g.tenants[tenant]
		if !known {
			last = noRecord
			if err := readJSON(l.db, tenantPrefix+tenant, &last); err != nil {
				return nil, err
			}
		}
		g.tenants[tenant] = g.Size
		line = strconv.AppendInt(append(line, tenantPrevPrefix...), last, 10)
	}
	g.mac.Reset()
	g.mac.Write(binary.BigEndian.AppendUint64(nil, uint64(g.Size)))
	line = base64.StdEncoding.AppendEncode(append(line, saltPrefix...), g.mac.Sum(nil)[:saltSize])
	return append(line, '"'), nil
}

// parseTenantLink reads the end of a line that is cut off before "prev".
func parseTenantLink(line []byte) (l tenantLink) {
	line, l.salted = bytes.CutSuffix(line[:max(len(line)-saltText-len(`"`), 0)], []byte(saltPrefix))
	name := bytes.TrimRight(line, "-0123456789")
	if l.salted && bytes.HasSuffix(name, []byte(tenantPrevPrefix)) {
		var err error
		l.tenantPrev, err = strconv.ParseInt(string(line[len(name):]), 10, 64)
		l.ofTenant = err == nil
	}
	return l
}

// lastOf returns the index of the tenant's last linked record below size.
func (l *Log) lastOf(tenant string, size int64) (int64, error) {
	last := int64(noRecord)
	err := l.getJSON(tenantPrefix+tenant, &last)
	for err == nil && last >= size {
		var place link
		_, place, err = l.linkedRecord(last)
		last = place.tenantPrev
	}
	return last, err
}

// linkedRecord reads a record that a tenant's chain leads to.
func (l *Log) linkedRecord(index int64) ([]byte, link, error) {
	record, err := l.record(index)
	if err != nil {
		return nil, link{}, err
	}
	place, err := parseLink(record.line)
	if err != nil || !place.ofTenant || place.tenantPrev >= index {
		return nil, link{}, fmt.Errorf("audit record %d is damaged", index)
	}
	return record.line, place, nil
}

// tenantLinks checks every tenant's chain in consecutive records. Whoever
// verifies the whole log thereby vouches for what each tenant's export rests on.
type tenantLinks struct {
	last  map[string]int64
	fault *Fault
}

// follow takes a record of an export that starts at the index first.
func (t *tenantLinks) follow(tenant string, place link, line, first int64) {
	last, known := t.last[tenant]
	sound := known && place.tenantPrev == last || !known && place.tenantPrev < first
	if !sound && t.fault == nil {
		t.fault = &Fault{Line: line, Index: place.index, Reason: "its tenant_prev is not its tenant's record before it"}
	}
	if t.last == nil {
		t.last = map[string]int64{}
	}
	t.last[tenant] = place.index
}
