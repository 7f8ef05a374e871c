// Package pebbledir keeps a Pebble store in a versioned folder. The folder holds
// the file FORMAT, with the version of all the rest, and the store in db. A folder
// of a newer version, or with anything else in it, is refused untouched.
package pebbledir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	formatFile  = "FORMAT"
	formatDraft = "FORMAT.new"
	storeFolder = "db"
)

// Kind is what a folder holds.
type Kind struct {
	// Name follows "an" in errors, and Owner is the role that keeps it open.
	Name, Owner string
	// Label begins the store's log messages.
	Label string
	// Version is the format that this release writes, and the newest that it reads.
	Version int
}

// Folder is where a store is kept.
type Folder struct {
	Kind
	FS  vfs.FS
	Dir string
}

// Exists reports whether the folder holds a store, of a format that is known.
func (f Folder) Exists() (bool, error) {
	names, err := f.FS.List(f.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if !slices.Contains(names, formatFile) {
		if slices.ContainsFunc(names, func(name string) bool { return name != formatDraft && name != "lost+found" }) {
			return false, fmt.Errorf("%s is not empty and has no %s file, so it is not an %s", f.Dir, formatFile, f.Name)
		}
		return false, nil
	}
	path := f.FS.PathJoin(f.Dir, formatFile)
	file, err := f.FS.Open(path)
	if err != nil {
		return false, err
	}
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err := errors.Join(err, file.Close()); err != nil {
		return false, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return false, fmt.Errorf("%s does not name a format version", path)
	}
	return true, f.CheckVersion(f.Dir, version)
}

// CheckVersion refuses a folder or a backup that a newer release wrote.
func (k Kind) CheckVersion(what string, version int) error {
	if version > k.Version {
		return fmt.Errorf("%s has format version %d, and this release reads up to %d: use a newer release", what, version, k.Version)
	}
	return nil
}

// create makes the folder, which only its owner may enter: it holds secrets.
func (f Folder) create() error {
	if err := f.FS.MkdirAll(f.Dir, 0o700); err != nil {
		return err
	}
	if f.FS == vfs.Default {
		// It may have been there already. One that belongs to another user,
		// such as a mounted volume, keeps the mode that they chose.
		if err := os.Chmod(f.Dir, 0o700); err != nil && !errors.Is(err, fs.ErrPermission) { //nolint:gosec // a folder
			return err
		}
	}
	draft := f.FS.PathJoin(f.Dir, formatDraft)
	file, err := f.FS.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, f.Version)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return f.FS.Rename(draft, f.FS.PathJoin(f.Dir, formatFile))
}

// Sync makes the names in the folder, and its own name, survive a power loss.
func (f Folder) Sync() error {
	for _, dir := range []string{f.Dir, f.FS.PathDir(f.Dir)} {
		handle, err := f.FS.OpenDir(dir)
		if err != nil {
			return err
		}
		if err := errors.Join(handle.Sync(), handle.Close()); err != nil {
			return err
		}
	}
	return nil
}

// StoreDir is where Pebble's own files are.
func (f Folder) StoreDir() string { return f.FS.PathJoin(f.Dir, storeFolder) }

// Open opens the store, and first makes the folder unless options are read-only.
// It sets the options' logger and event listener, and a file system that paces compactions.
func (f Folder) Open(options *pebble.Options, log *slog.Logger) (*pebble.DB, error) {
	exists, err := f.Exists()
	switch {
	case err != nil:
		return nil, err
	case !exists && options.ReadOnly:
		return nil, fmt.Errorf("there is no %s in %s", f.Name, f.Dir)
	case !exists:
		err = f.create()
	}
	if err == nil && !options.ReadOnly {
		err = f.Sync()
	}
	if err != nil {
		return nil, err
	}
	logger := newLogger(log, f.Label)
	options.FS, options.Logger = newPacedFS(f.FS), logger
	options.EventListener = &pebble.EventListener{
		// The default ends the process, though the read fails by itself.
		DataCorruption: func(info pebble.DataCorruptionInfo) { logger.Errorf("%s", info) },
	}
	db, err := pebble.Open(f.StoreDir(), options)
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("%s is in use by a running %s", f.Dir, f.Owner)
	}
	return db, err
}
