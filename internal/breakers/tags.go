package breakers

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

// tagKeyLasts is how often the key is replaced. Once it is gone, nobody can
// tell whose number a stored tag stands for.
const tagKeyLasts = time.Hour

// tagKey turns a phone number into a health.Outcome's Tag. There are few enough
// numbers to try them all, so the key is random and lives only in memory.
//
// The working consumer gives the fleet one key. A process has one of its own
// until it hears that, and a number counts once under each key.
type tagKey [32]byte

func newTagKey() *tagKey {
	var key tagKey
	rand.Read(key[:])
	return &key
}

// tag is zero only when there is no number.
func (k *tagKey) tag(phone string) uint32 {
	if phone == "" {
		return 0
	}
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(phone))
	return max(1, binary.BigEndian.Uint32(mac.Sum(nil)))
}

// id tells keys apart, and gives away no more than a tag does.
func (k *tagKey) id() uint32 { return k.tag("id") }

// shareTagKey repeats the key, for processes that have just started or reconnected.
func (l *leader) shareTagKey(ctx context.Context) {
	key, made := newTagKey(), time.Now()
	for {
		if time.Since(made) >= tagKeyLasts {
			key, made = newTagKey(), time.Now()
		}
		if l.deps.Bus.Connected() == nil {
			_ = l.deps.Bus.Conn.Publish(subjectTagKey, key[:]) // the next round sends it again
		}
		if !bus.Pause(ctx, pollEvery) {
			return
		}
	}
}

func (v *View) onTagKey(msg *nats.Msg) {
	if len(msg.Data) == len(tagKey{}) {
		v.tagKey.Store(new(tagKey(msg.Data)))
	}
}
