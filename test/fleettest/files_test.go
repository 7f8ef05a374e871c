//go:build linux && fleet

package fleettest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

const streamDeadLetters = "JOBS_DEAD-LETTER"

func (tr *trial) fileFaults() []kind {
	logs := []string{bus.StreamVerdicts, bus.StreamOutcomes, streamDeadLetters}
	return []kind{
		{"damage one copy of a stream", anyTime, each(logs, func(s string) fault { return tr.spoilOneCopy("damage", s, tr.flipMiddle) })},
		{"delete one copy of a stream", anyTime, each(logs, func(s string) fault { return tr.spoilOneCopy("delete", s, tr.deleteStream) })},
		{"damage every copy of a denial", losing, []fault{tr.loseDenials("damage", tr.flipDenials)}},
		{"delete every copy of the verdicts", losing, []fault{tr.loseDenials("delete", tr.deleteStream)}},
		{"delete every copy of another stream", losing, each([]string{bus.StreamOutcomes, bus.StreamRecords, bus.StreamLanes, streamDeadLetters}, tr.loseStream)},
	}
}

// spoiler does harm to a stream's files on a node that is not running.
type spoiler func(node *process, stream string)

func (tr *trial) streamDir(node *process, stream string) string {
	dirs := must(filepath.Glob(filepath.Join(tr.dataDir(node), "jetstream", "*", "streams", stream)))
	if len(dirs) != 1 {
		tr.t.Fatalf("%s has %d folders for %s", node.name, len(dirs), stream)
	}
	return dirs[0]
}

func (tr *trial) deleteStream(node *process, stream string) {
	if err := os.RemoveAll(tr.streamDir(node, stream)); err != nil {
		tr.t.Fatal(err)
	}
}

// deleteRaftLog keeps a node from writing a young stream's messages again.
func (tr *trial) deleteRaftLog(node *process, group string) {
	for _, dir := range must(filepath.Glob(filepath.Join(tr.dataDir(node), "jetstream", "*", "_js_", group))) {
		if err := os.RemoveAll(dir); err != nil {
			tr.t.Fatal(err)
		}
	}
}

// flip changes one bit at each of the places that find gives in each of a stream's blocks.
func (tr *trial) flip(node *process, stream string, find func(block []byte) []int) {
	flipped := 0
	for _, path := range must(filepath.Glob(filepath.Join(tr.streamDir(node, stream), "msgs", "*.blk"))) {
		block := must(os.ReadFile(path))
		for _, at := range find(block) {
			block[at] ^= 1
			flipped++
		}
		writeFile(tr.t, path, string(block))
	}
	if flipped == 0 {
		tr.t.Errorf("%s had nothing of %s to damage", node.name, stream)
	}
}

func (tr *trial) flipMiddle(node *process, stream string) {
	tr.flip(node, stream, func(block []byte) []int {
		if len(block) == 0 {
			return nil
		}
		return []int{len(block) / 2}
	})
}

// flipDenials damages the second revision of each verdict that was planted last.
func (tr *trial) flipDenials(node *process, stream string) {
	tr.flip(node, stream, func(block []byte) (places []int) {
		for _, r := range tr.planted {
			if at := bytes.Index(block, fmt.Appendf(nil, `"id":%q,"revision":2`, r.ID)); at >= 0 {
				places = append(places, at)
			}
		}
		return places
	})
}

// makeLeader has a node lead streams, so that what is wrong with it shows.
func (tr *trial) makeLeader(node *process, streams ...string) {
	for _, stream := range streams {
		await(tr.t, node.name+" to lead "+stream, func() error {
			if tr.leaderOf(stream) == node {
				return nil
			}
			_, err := tr.observer.Conn.Request("$JS.API.STREAM.LEADER.STEPDOWN."+stream, fmt.Appendf(nil, `{"placement": {"preferred": %q}}`, node.name), time.Second)
			time.Sleep(time.Second)
			return errors.Join(errors.New("another does"), err)
		})
	}
}

// spoilOneCopy harms the leader's files after a crash, and has it lead again. It must then lack no message.
func (tr *trial) spoilOneCopy(verb, stream string, spoil spoiler) fault {
	var before map[uint64]bus.Message
	strike := func() func() {
		before = tr.messages(stream)
		node := tr.leaderOf(stream)
		node.kill()
		spoil(node, stream)
		return func() {
			node.start()
			awaitReady(tr.t, node)
			tr.makeLeader(node, stream)
		}
	}
	verify := func() {
		after, lost := tr.messages(stream), 0
		for seq, msg := range before {
			mayBeTrimmed := stream == bus.StreamVerdicts && time.Since(msg.Time) > history.Window
			if !mayBeTrimmed && !bytes.Equal(after[seq].Data, msg.Data) {
				lost++
			}
		}
		if lost > 0 {
			tr.t.Errorf("%s lost %d of its %d messages, though two copies were whole", stream, lost, len(before))
		}
	}
	return fault{name: fmt.Sprintf("%s one copy of %s", verb, stream), aim: nodeAim, strike: strike, verify: verify}
}

// messages asks a stream's leader for its messages, by sequence. A consumer might read another copy.
func (tr *trial) messages(name string) map[uint64]bus.Message {
	all, seq := map[uint64]bus.Message{}, uint64(1)
	awaitFor(tr.t, 2*patience, "the messages of "+name, func() error { // each try goes on where the last ended
		ctx, cancel := context.WithTimeout(tr.t.Context(), patience/12)
		defer cancel()
		stream, err := tr.observer.JS.Stream(ctx, name)
		if err != nil {
			return err
		}
		state := stream.CachedInfo().State
		for seq = max(seq, state.FirstSeq); seq <= state.LastSeq; seq++ {
			if msg, err := stream.GetMsg(ctx, seq); err == nil {
				all[seq] = bus.Message{Data: msg.Data, Time: msg.Time}
			} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
				return err
			}
		}
		return nil
	})
	return all
}

// spoilEveryCopy crashes NATS, and returns what checks that the loss was reported.
func (tr *trial) spoilEveryCopy(stream string, spoil spoiler) (awaitReport func()) {
	losses := func() (int, error) {
		all, err := audited[records.StorageLoss](tr, records.TypeStorageLoss)
		return len(slices.DeleteFunc(all, func(l records.StorageLoss) bool { return l.Stream != stream })), err
	}
	var before int
	var group string
	await(tr.t, "the Raft group of "+stream, func() error {
		ctx, cancel := context.WithTimeout(tr.t.Context(), time.Second)
		defer cancel()
		s, err := tr.observer.JS.Stream(ctx, stream)
		if err == nil {
			group = s.CachedInfo().Cluster.RaftGroup
			before, err = losses()
		}
		return err
	})
	for _, node := range tr.nodes {
		node.kill()
	}
	for _, node := range tr.nodes {
		spoil(node, stream)
		tr.deleteRaftLog(node, group)
	}
	from := time.Now()
	for _, node := range tr.nodes {
		node.start()
	}
	return func() {
		tr.awaitAlert(from, "^storage_loss/"+stream)
		await(tr.t, "the audit log to record the loss of "+stream, func() error {
			now, err := losses()
			if err == nil && now == before {
				return errors.New("it has no new record")
			}
			return err
		})
		tr.checkLateVetoesWork()
	}
}

func (tr *trial) loseStream(stream string) fault {
	var awaitReport func()
	return fault{name: "delete every copy of " + stream, aim: diskAim, verify: func() { awaitReport() }, strike: func() func() {
		awaitReport = tr.spoilEveryCopy(stream, tr.deleteStream)
		return nil
	}}
}

// plantLateVetoes has requests allowed, calls meanwhile, and then has them denied.
func (tr *trial) plantLateVetoes(meanwhile func()) {
	// On a busy machine the hang lasts long enough to open a breaker, whose cooldown would outlast our patience.
	reset := func() {
		_ = tr.command("breaker", "reset", sim.Vonage, plantedCountry, "--reason", "the fault suite").Run()
	}
	reset()
	tr.planted = tr.plant(sim.Vonage)
	tr.sim.Set(sim.All, plantedCountry, sim.Behaviour{})
	tr.sim.Set(sim.Vonage, plantedCountry, sim.Behaviour{Hang: true})
	tr.submit(tr.load.urls[0], tenantKey, tr.planted)
	for _, r := range tr.planted {
		if v := tr.awaitLookUp(r.ID); !allows(v) {
			tr.t.Errorf("without Vonage, %s should be allowed: %+v", r.ID, v)
		}
	}
	meanwhile()
	tr.sim.Set(sim.Vonage, plantedCountry, sim.Behaviour{})
	reset()
	tr.awaitDenials(tenantKey, tr.planted)
}

// checkLateVetoesWork sends new requests through every stream.
func (tr *trial) checkLateVetoesWork() { tr.plantLateVetoes(func() {}) }

// loseDenials is the worst loss: the archives have an allow, and only the stream has the denial that replaced it.
func (tr *trial) loseDenials(verb string, spoil spoiler) fault {
	var awaitReport, stopAsking func()
	strike := func() func() {
		tr.plantLateVetoes(func() {
			await(tr.t, "the allows to be archived", func() error { return tr.archived(tr.planted[len(tr.planted)-1]) })
			for _, p := range tr.archivists {
				p.stop() // which syncs them
			}
		})
		stopAsking = tr.wantNoAllow(tr.planted)
		awaitReport = tr.spoilEveryCopy(bus.StreamVerdicts, spoil)
		for _, p := range tr.archivists {
			p.start()
		}
		return nil
	}
	verify := func() {
		awaitReport()
		stopAsking()
	}
	return fault{name: verb + " every copy of some denials in " + bus.StreamVerdicts, aim: diskAim, strike: strike, verify: verify}
}

func (tr *trial) archived(r streams.Request) error {
	body, err := send(http.MethodPost, tr.load.urls[0]+"/v1/history/search", tenantKey, fmt.Sprintf(`{"phone": %q}`, r.Phone))
	if err == nil && !strings.Contains(body, string(must(json.Marshal(r.ID)))) {
		return errors.New("a search does not find " + r.ID)
	}
	return err
}

// wantNoAllow keeps looking up denied requests until it is stopped. Any answer but an allow will do.
func (tr *trial) wantNoAllow(denied []streams.Request) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		statuses := map[int]int{}
		for n := 0; bus.Pause(ctx, probeEvery); n++ {
			v, err := lookUp(tr.load.urls[n/len(denied)%len(tr.load.urls)], tenantKey, denied[n%len(denied)].ID)
			if statuses[statusOf(err)]++; err == nil && allows(v) {
				tr.t.Errorf("at %s, a denial read as an allow: %+v", time.Now().Format("15:04:05.000"), v)
				return
			}
		}
		tr.t.Logf("look-ups of the lost denials got these statuses, and no allow: %v", statuses)
	})
	stop = func() { cancel(); running.Wait() }
	tr.t.Cleanup(stop)
	return stop
}
