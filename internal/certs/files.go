// Package certs keeps a node's public certificates current: those in files, and
// those that it gets from an ACME authority.
package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/internal/wait"
)

// reloadInterval is how often the files are read. Reading sees every way of
// replacing them, as watching does not: renames, new links, mounted volumes.
const reloadInterval = time.Second

// Files is a certificate chain and its key, in PEM files.
type Files struct {
	chainPath, keyPath string
	current            atomic.Pointer[tls.Certificate]
	loaded             [2]string // the texts of current; Follow's, once it runs
}

// OpenFiles loads the certificate.
func OpenFiles(chainPath, keyPath string) (*Files, error) {
	f := &Files{chainPath: chainPath, keyPath: keyPath}
	if _, err := f.load(); err != nil {
		return nil, fault.New(fault.Invalid, "--tls-cert and --tls-key: %w; give the PEM files of a certificate chain and its unencrypted key", err)
	}
	return f, nil
}

func (f *Files) load() (changed bool, err error) {
	chain, chainErr := textfile.Read(f.chainPath)
	key, keyErr := textfile.Read(f.keyPath)
	texts := [2]string{chain, key}
	if err := errors.Join(chainErr, keyErr); err != nil || texts == f.loaded && f.current.Load() != nil {
		return false, err
	}
	certificate, err := tls.X509KeyPair(textfile.TidyPEM(chain), textfile.TidyPEM(key))
	if err != nil {
		return false, err
	}
	f.loaded = texts
	f.current.Store(&certificate)
	return true, nil
}

// Certificate is the last that could be loaded.
func (f *Files) Certificate() *tls.Certificate { return f.current.Load() }

// Follow loads the files again when they change, until ctx ends.
func (f *Files) Follow(ctx context.Context, log *slog.Logger) {
	failures := 0
	for range wait.Every(ctx, reloadInterval) {
		changed, err := f.load()
		if failures++; err == nil {
			failures = 0
		}
		if changed {
			log.Info("loaded a new certificate", "file", f.chainPath, "expires", f.Certificate().Leaf.NotAfter)
		} else if failures == 2 { // the first may fall between the writes of the two files
			log.Error("cannot load the changed certificate; keeping the old one", "file", f.chainPath, "error", err)
		}
	}
}
