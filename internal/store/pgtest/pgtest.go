// Package pgtest runs a private PostgreSQL server for a test or a benchmark, on Linux.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const patience = time.Minute

// T is the part of testing.TB that a Server needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Server is a PostgreSQL server on a loopback port, which syncs its commits.
// NewDatabase is safe for concurrent use; starting and stopping are not.
type Server struct {
	// Address is its host and port, the same after a restart.
	Address  string
	Password string

	t        T
	dir      string
	settings []string
	owner    *syscall.Credential // nil unless the caller is root, which PostgreSQL refuses
	process  *exec.Cmd           // nil while stopped
	exited   chan struct{}
}

// Start makes a new server and starts it. It is removed when t ends. Each setting
// reads "name=value".
func Start(t T, settings ...string) *Server {
	t.Helper()
	return StartIn(t, os.TempDir(), settings...)
}

// StartIn is Start, with the server's files under parent.
func StartIn(t T, parent string, settings ...string) *Server {
	t.Helper()
	s := &Server{t: t, Password: rand.Text(), settings: settings}
	// Not t.TempDir, which the server's user may not enter.
	var err error
	s.dir, err = os.MkdirTemp(parent, "halfway-pg-")
	s.must(err)
	t.Cleanup(func() {
		s.Crash()
		os.RemoveAll(s.dir)
	})
	passwordFile := filepath.Join(s.dir, "password")
	s.must(os.WriteFile(passwordFile, []byte(s.Password), 0o644))
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		s.must(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		s.must(os.Chown(s.dir, uid, gid))
	}
	initdb := s.command("initdb", "-D", s.DataDir(), "-U", "halfway", "--auth=scram-sha-256", "--pwfile", passwordFile, "--no-sync", "--no-locale", "-E", "UTF8")
	if output, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.Address = listener.Addr().String()
	s.must(listener.Close())
	s.Restart()
	return s
}

// Program returns the path of one of PostgreSQL's programs. Debian keeps most of
// them off PATH.
func Program(name string) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	return name
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(Program(name), args...)
	command.Dir = "/"
	command.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Pdeathsig: syscall.SIGQUIT}
	return command
}

// URL returns the URL of a database.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://halfway:%s@%s/%s?sslmode=disable", s.Password, s.Address, database)
}

// NewDatabase creates an empty database and returns its URL.
func (s *Server) NewDatabase() string {
	s.t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	s.must(Exec(s.URL("postgres"), "CREATE DATABASE "+name))
	return s.URL(name)
}

// Exec runs SQL in the database at url.
func Exec(url, sql string) error {
	return connected(url, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

// Query reads the one value that SQL yields in the database at url.
func Query[V any](url, sql string, value *V) error {
	return connected(url, func(ctx context.Context, conn *pgx.Conn) error { return conn.QueryRow(ctx, sql).Scan(value) })
}

func connected(url string, work func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return work(ctx, conn)
}

// DataDir is the folder of the server's files.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

// Running reports whether the server has been started, and has not ended by itself.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return true
	}
}

// PID is the process whose descendants are the running server.
func (s *Server) PID() int { return s.process.Process.Pid }

// Stop shuts the server down in good order, ending its connections.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

// Crash ends the server at once, so that it has to recover from its log.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

func (s *Server) end(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal) // it may have ended by itself
		<-s.exited
		s.process = nil
	}
}

// Restart stops the server if it runs, starts it, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	host, port, _ := net.SplitHostPort(s.Address)
	args := []string{"-D", s.DataDir(), "-h", host, "-p", port, "-k", ""}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.must(err)
	defer log.Close()
	process, exited := s.command("postgres", args...), make(chan struct{})
	process.Stderr = log
	s.must(process.Start())
	s.process, s.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait() // its log says how it ended
	}()

	for deadline := time.Now().Add(patience); ; {
		if err = Exec(s.URL("postgres"), "SELECT 1"); err == nil {
			return
		}
		select {
		case <-time.After(20 * time.Millisecond):
			if time.Now().Before(deadline) {
				continue
			}
		case <-exited:
		}
		text, _ := os.ReadFile(log.Name())
		s.t.Fatalf("PostgreSQL did not start: %v\n%s", err, text)
	}
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("PostgreSQL: %v", err)
	}
}
