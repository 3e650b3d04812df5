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
	s := newServer(t, parent, rand.Text(), settings)
	passwordFile := s.WriteFile("password", s.Password)
	s.run("initdb", "-D", s.DataDir(), "-U", "halfway", "--auth=scram-sha-256", "--pwfile", passwordFile, "--no-sync", "--no-locale", "-E", "UTF8")
	s.Restart()
	return s
}

// newServer gives a server an empty folder and an address.
func newServer(t T, parent, password string, settings []string) *Server {
	t.Helper()
	s := &Server{t: t, Password: password, settings: settings}
	// Not t.TempDir, which the server's user may not enter.
	var err error
	s.dir, err = os.MkdirTemp(parent, "halfway-pg-")
	s.must(err)
	t.Cleanup(func() {
		s.Crash()
		os.RemoveAll(s.dir)
	})
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		s.must(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	s.own(s.dir)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.Address = listener.Addr().String()
	s.must(listener.Close())
	return s
}

func (s *Server) own(path string) {
	if s.owner != nil {
		s.must(os.Chown(path, int(s.owner.Uid), int(s.owner.Gid)))
	}
}

// WriteFile makes a file that is the server's alone, and returns its path.
func (s *Server) WriteFile(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, []byte(text), 0o600))
	s.own(path)
	return path
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	if output, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, output)
	}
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
	return s.newDatabase("")
}

// NewDatabaseIn is NewDatabase, with its tables under parent.
func (s *Server) NewDatabaseIn(parent string) string {
	s.t.Helper()
	folder, err := os.MkdirTemp(parent, "tables")
	s.must(err)
	s.own(folder)
	s.must(Exec(s.URL("postgres"), fmt.Sprintf("CREATE TABLESPACE %s LOCATION '%s'", filepath.Base(folder), folder)))
	return s.newDatabase(" TABLESPACE " + filepath.Base(folder))
}

func (s *Server) newDatabase(options string) string {
	s.t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	s.must(Exec(s.URL("postgres"), "CREATE DATABASE "+name+options))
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

// Restart stops the server if it runs, starts it with any further settings, and
// waits until it answers.
func (s *Server) Restart(settings ...string) {
	s.t.Helper()
	s.Stop()
	s.settings = append(s.settings[:len(s.settings):len(s.settings)], settings...)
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
