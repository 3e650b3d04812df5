package pgtest

import "os"

// StartStandby starts a copy of s that follows it, and returns once s waits for
// that copy to confirm each commit.
func (s *Server) StartStandby() *Server {
	s.t.Helper()
	standby := newServer(s.t, os.TempDir(), s.Password, s.settings)
	standby.run("pg_basebackup", "-D", standby.DataDir(), "-d", s.URL("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	standby.Restart()
	s.must(Exec(s.URL("postgres"), "ALTER SYSTEM SET synchronous_standby_names = '*'"))
	s.must(Exec(s.URL("postgres"), "SELECT pg_reload_conf()"))
	s.must(Exec(s.URL("postgres"), `DO $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync') LOOP
			PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
		END LOOP; END $$`))
	return standby
}

// Promote makes a standby a primary.
func (s *Server) Promote() {
	s.t.Helper()
	s.must(Exec(s.URL("postgres"), "SELECT pg_promote()"))
}
