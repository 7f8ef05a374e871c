//go:build linux && fleet

package fleettest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/streams"
)

var withCompose = flag.Bool("compose", false, "run docker-compose.yml, which needs a Docker engine")

// project is docker-compose.yml under a name, ports and images of its own.
type project struct {
	t       *testing.T
	name    string
	command []string
	env     []string
}

func (p *project) cmd(args ...string) *exec.Cmd {
	cmd := exec.Command(p.command[0], slices.Concat(p.command[1:], []string{"--project-name", p.name}, args)...)
	cmd.Dir, cmd.Env = repository, p.env
	return cmd
}

func (p *project) compose(args ...string) string {
	p.t.Helper()
	return strings.TrimSpace(run(p.t, p.cmd(args...)))
}

func (p *project) docker(args ...string) string {
	p.t.Helper()
	return strings.TrimSpace(run(p.t, exec.Command("docker", args...)))
}

func newProject(t *testing.T) *project {
	p := &project{t: t, name: "fuseline-test-" + strings.ToLower(rand.Text()[:8]), command: []string{"docker", "compose"}, env: os.Environ()}
	if exec.Command("docker", "compose", "version").Run() != nil {
		p.command = []string{"docker-compose"}
	}
	var images []string
	for variable, image := range map[string]string{"GO": "go", "NATS": "nats-base", "FUSELINE": "fuseline", "FUSELINE_NATS": "nats"} {
		images = append(images, p.name+"-"+image)
		p.env = append(p.env, variable+"_IMAGE="+p.name+"-"+image)
	}
	for _, port := range []string{"NATS1", "NATS2", "NATS3", "INGEST1", "INGEST2", "ADMIN", "AUDITOR", "ARCHIVIST1", "ARCHIVIST2", "SIM"} {
		p.env = append(p.env, port+"_PORT=") // any free one
	}
	p.env = append(p.env, "FUSELINE_CONFIG_DIR=config")
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := p.cmd("logs", "--no-color", "--tail=25").CombinedOutput()
			t.Logf("%s", logs)
		}
		p.compose("down", "--volumes", "--timeout", "1")
		_ = exec.Command("docker", append([]string{"rmi", "--force"}, images...)...).Run() // some may never have been built
		p.docker("image", "prune", "--force", "--filter", "label=fuseline-test="+p.name)   // the build stage
	})
	return p
}

// buildStandIns replaces the two official images, so that the test needs no
// registry. The Dockerfile's own build command is run here, outside Docker,
// and the stand-in for the Go image holds its result and a go that does nothing.
func (p *project) buildStandIns() {
	dir := p.t.TempDir()
	build := func(args ...string) {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = repository, append(os.Environ(), "CGO_ENABLED=0")
		run(p.t, cmd)
	}
	var command []string
	line := regexp.MustCompile(`RUN (\["go", "build".*)`).FindSubmatch(must(os.ReadFile(repository + "/Dockerfile")))[1]
	if err := json.Unmarshal(line, &command); err != nil {
		p.t.Fatal(err)
	}
	command[slices.Index(command, "/out/")] = dir + "/go/out/"
	build(command[1:]...)
	writeFile(p.t, dir+"/nothing.go", "package main\n\nfunc main() {}\n")
	build("build", "-o", dir+"/go/bin/go", dir+"/nothing.go")
	build("build", "-ldflags=-s -w", "-o", dir+"/nats-base/nats-server", "github.com/nats-io/nats-server/v2")
	if err := os.MkdirAll(dir+"/go/etc/ssl/certs", 0o755); err != nil {
		p.t.Fatal(err)
	}
	writeFile(p.t, dir+"/go/etc/ssl/certs/ca-certificates.crt", "stand-in roots")

	for image, more := range map[string]string{"go": "", "nats-base": `ENTRYPOINT ["/nats-server"]`} {
		writeFile(p.t, filepath.Join(dir, image, "Dockerfile"), "FROM scratch\nLABEL fuseline-test="+p.name+"\nCOPY . /\n"+more)
		p.docker("build", "--quiet", "--tag", p.name+"-"+image, filepath.Join(dir, image))
	}
}

// checkBuilders wants one service to build each image, and the image's other users to
// depend on that one. Compose would otherwise look for the image in a registry.
func (p *project) checkBuilders() {
	var file struct {
		Services map[string]struct {
			Image     string
			Build     *struct{}
			DependsOn map[string]struct{} `yaml:"depends_on"`
			Profiles  []string
		}
	}
	if err := yaml.Unmarshal(must(os.ReadFile(repository+"/docker-compose.yml")), &file); err != nil {
		p.t.Fatal(err)
	}
	builders := map[string][]string{}
	for name, s := range file.Services {
		if s.Build != nil {
			builders[s.Image] = append(builders[s.Image], name)
		}
	}
	for name, s := range file.Services {
		if s.Profiles != nil { // monitoring has official images
			continue
		}
		if len(builders[s.Image]) != 1 {
			p.t.Fatalf("the image of %s is built by %v", name, builders[s.Image])
		}
		if _, waits := s.DependsOn[builders[s.Image][0]]; !waits && s.Build == nil {
			p.t.Fatalf("%s does not wait for %v, which builds its image", name, builders[s.Image])
		}
	}
}

type container struct {
	ID     string
	Config struct {
		User   string
		Labels map[string]string
	}
	RestartCount int
	State        struct {
		Status   string
		ExitCode int
		Health   struct{ Status string }
	}
	NetworkSettings struct {
		Ports map[string][]struct{ HostIP, HostPort string }
	}
}

// containers are by service.
func (p *project) containers() map[string]container {
	ids := strings.Fields(p.docker("ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+p.name))
	var list []container
	if err := json.Unmarshal([]byte(p.docker(append([]string{"inspect"}, ids...)...)), &list); err != nil {
		p.t.Fatal(err)
	}
	services := map[string]container{}
	for _, c := range list {
		services[c.Config.Labels["com.docker.compose.service"]] = c
	}
	return services
}

func (p *project) awaitHealthy() (services map[string]container) {
	await(p.t, "every container to be healthy", func() error {
		services = p.containers()
		var faults []error
		for name, c := range services {
			done := (name == "init" || name == "accounts") && c.State.Status == "exited" && c.State.ExitCode == 0
			if !done && (c.State.Status != "running" || c.State.Health.Status != "healthy") {
				faults = append(faults, fmt.Errorf("%s: %+v", name, c.State))
			}
		}
		return errors.Join(faults...)
	})
	return services
}

func (p *project) copyOut(c container, path string) string {
	file := filepath.Join(p.t.TempDir(), filepath.Base(path))
	p.docker("cp", c.ID+":"+path, file)
	return file
}

// grantHistory lets the starter key search and follow the feed, by an edit and a reload.
func (p *project) grantHistory(services map[string]container) {
	file := p.copyOut(services["init"], configPath)
	writeFile(p.t, file, strings.Replace(string(must(os.ReadFile(file))), "        classes:", "        history: true\n        classes:", 1))
	if err := os.Chmod(file, 0o644); err != nil { // the copy will belong to root
		p.t.Fatal(err)
	}
	p.docker("cp", file, services["init"].ID+":"+configPath)
	p.compose("kill", "-s", "HUP", "ingest1", "ingest2", "fuser1", "fuser2", "fuser-p0", "auditor", "archivist1", "archivist2")
}

// wantFound searches for the number of one of the load's first verdicts.
func wantFound(t *testing.T, l *load) {
	t.Helper()
	told := l.toldBefore(time.Time{})
	question := streams.Search{Phone: told.Phone, To: told.DecidedAt.Add(time.Second).Format(time.RFC3339Nano), Limit: streams.MaxPageLimit}
	page, err := l.clients[clientOverHTTP].Search(t.Context(), question)
	if err != nil || !slices.ContainsFunc(page.Verdicts, func(v streams.Verdict) bool { return v.ID == told.ID }) {
		t.Errorf("a search did not find %s: %v", told.ID, err)
	}
}

func published(scheme string, services map[string]container, port string, names ...string) (urls []string) {
	for _, name := range names {
		bound := services[name].NetworkSettings.Ports[port+"/tcp"][0]
		urls = append(urls, scheme+bound.HostIP+":"+bound.HostPort)
	}
	return urls
}

func TestCompose(t *testing.T) {
	if !*withCompose {
		t.Skip("it needs a Docker engine; run it with -compose")
	}
	p := newProject(t)
	p.compose("--profile", "monitoring", "config", "--quiet")
	p.checkBuilders()
	p.buildStandIns()
	p.compose("up", "--detach", "--build") // as the manual says
	services := p.awaitHealthy()
	if len(services) != 14 {
		t.Errorf("%d services are up, want 14", len(services))
	}
	for name, c := range services {
		if c.Config.User != "65532:65532" {
			t.Errorf("%s runs as %q", name, c.Config.User)
		}
		for port, bindings := range c.NetworkSettings.Ports {
			if len(bindings) > 0 && (len(bindings) > 1 || bindings[0].HostIP != "127.0.0.1") {
				t.Errorf("%s publishes %s on %v", name, port, bindings)
			}
		}
	}
	if roots := must(os.ReadFile(p.copyOut(services["fuser1"], "/etc/ssl/certs/ca-certificates.crt"))); string(roots) != "stand-in roots" {
		t.Error("the image lacks the Go image's CA roots")
	}

	p.grantHistory(services)
	cfg := must(config.Load(p.copyOut(services["init"], configPath), vendors.Types()))
	key := cfg.Tenants[starterTenant].Keys[0].Secret.Reveal()
	if strings.Contains(p.compose("logs", "--no-color"), key) {
		t.Error("the generated key is in the logs")
	}
	natsURL := strings.Join(published("nats://", services, "4222", "nats1", "nats2", "nats3"), ",")
	observer := observe(t, natsURL, cfg.NATS.Password.Reveal())
	listed := observer.JS.ListStreams(t.Context())
	for info := range listed.Info() {
		if info.Config.Replicas != 3 {
			t.Errorf("%s has %d replicas", info.Config.Name, info.Config.Replicas)
		}
	}
	if err := listed.Err(); err != nil {
		t.Error(err)
	}

	ingests := published("http://", services, "8080", "ingest1", "ingest2")
	for _, url := range ingests {
		await(t, "the reload", func() error { return search(url, key) })
	}

	// Under load, it loses the leading node, an ingest, a fuser and an archivist at once.
	l := startLoad(t, starterTenant, key, ingests, natsURL)
	feed := startFollower(t, observer, starterTenant, l.clients[clientOverHTTP])
	l.recovery(t, time.Now())
	leader, struck := leaderOf(t, observer, bus.StreamLanes), time.Now()
	p.docker("kill", services[leader].ID, services["ingest1"].ID, services["fuser1"].ID, services["archivist1"].ID)
	t.Logf("it recovered %s after losing %s, ingest1, fuser1 and archivist1", seconds(l.recovery(t, struck).lasted), leader)
	l.stop()
	if err := l.failures(time.Time{}, func(e entry) bool { return e.retries() && e.err != nil }); err != nil {
		t.Errorf("the Go client failed: %v", err)
	}
	wantFound(t, l)

	// Another up brings them back, and leaves the secrets as they were.
	p.compose("up", "--detach", "--no-build")
	services = p.awaitHealthy()
	if again := must(config.Load(p.copyOut(services["init"], configPath), vendors.Types())); again.Hash != cfg.Hash {
		t.Error("the second up changed the config")
	}
	for name, c := range services {
		if c.RestartCount > 0 {
			t.Errorf("%s crashed", name)
		}
	}
	if first := checkVerdicts(t, feed, l); first[string(clientOverHTTP)+"-20"].Decision != "allow" {
		t.Errorf("a clean number got %+v", first[string(clientOverHTTP)+"-20"])
	}
	auditor := published("http://", services, "8081", "auditor")[0]
	if _, err := get(auditor+"/admin/v1/audit/checkpoint", cfg.Admin.Tokens[0].Secret.Reveal()); err != nil {
		t.Errorf("the auditor gives no checkpoint: %v", err)
	}
	p.compose("stop", "archivist2")
	wantFound(t, l)
}

const (
	configPath = "/etc/fuseline/fuseline.yaml"
	// starterTenant is the one that fuseline init writes.
	starterTenant = "acme"
)
