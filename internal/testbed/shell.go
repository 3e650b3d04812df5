package testbed

import (
	"os/exec"
	"strings"
)

// Shell runs a line as a user would type it, in the user's home. It must succeed.
// One that ends in & is left running once it has printed something.
func (c Client) Shell(line string) *Process {
	c.T.Helper()
	code, _, _ := strings.Cut(line, "  # ")
	code, background := strings.CutSuffix(strings.TrimSpace(code), " &")
	if background {
		code = "exec " + code
	}
	command := exec.Command("bash", "-o", "pipefail", "-ec", code)
	command.Env, command.Dir = c.Env, c.Getenv("HOME")
	p := Start(c.T, command)
	if background {
		Eventually(c.T, line+" is ready", func() bool { return p.Output() != "" || p.Exited() })
	}
	if (!background || p.Exited()) && p.Wait() != 0 {
		c.T.Fatalf("%s: exit status %d", line, p.Wait())
	}
	return p
}
