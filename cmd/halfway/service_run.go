package main

import (
	"context"
	"strings"

	"github.com/kardianos/service"
)

// runManaged runs an agent under Windows's service manager, which sends no signals
// and gives it no standard streams. systemd and launchd need nothing of the kind.
func runManaged(ctx context.Context, a *app, name string, run func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	program := &managedProgram{run: func() error { return run(ctx) }, cancel: cancel, ended: make(chan struct{})}
	managed, err := service.New(program, &service.Config{Name: name})
	if err != nil {
		return err
	}
	log, err := managed.Logger(nil)
	if err != nil {
		return err
	}
	a.stdout, a.stderr = eventLog{log}, eventLog{log}

	// Run returns only when the manager says stop. If the agent fails, the process
	// ends without it, which is what makes the manager restart the service.
	stopped := make(chan error, 1)
	go func() { stopped <- managed.Run() }()
	select {
	case err := <-stopped:
		return err
	case <-program.ended:
		if program.err != nil {
			return program.err
		}
		return <-stopped
	}
}

type managedProgram struct {
	run    func() error
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // once ended is closed
}

func (p *managedProgram) Start(service.Service) error {
	go func() {
		defer close(p.ended)
		p.err = p.run()
	}()
	return nil
}

func (p *managedProgram) Stop(service.Service) error {
	p.cancel()
	<-p.ended
	return nil
}

// eventLog makes an event of each write.
type eventLog struct{ service.Logger }

func (l eventLog) Write(b []byte) (int, error) {
	switch line := strings.TrimSpace(string(b)); {
	case line == "":
		return len(b), nil
	case strings.HasPrefix(line, "halfway:") || strings.Contains(line, " level=ERROR "):
		return len(b), l.Error(line)
	case strings.Contains(line, " level=WARN "):
		return len(b), l.Warning(line)
	default:
		return len(b), l.Info(line)
	}
}
