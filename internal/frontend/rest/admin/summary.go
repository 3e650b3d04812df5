package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/halfway/broker"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/names"
)

// Summarise totals the entities at or beneath a path that the caller's key covers,
// and lists the fullest of those that are of a kind and have search in their path.
func (o Operator) Summarise(ctx context.Context, under string, kind schema.Kind, search string) (summary schema.Summary, err error) {
	infos, err := o.branch(ctx, under)
	if err != nil {
		return summary, err
	}
	for i := range infos {
		// A message counts as sent once, and not again for each subscription of its topic.
		if AddFigures(&summary.Total, &infos[i]); infos[i].Kind == broker.Subscription && infos[0].Kind != broker.Subscription {
			summary.Total.Sent -= infos[i].Counters.Sent
		}
	}
	search = names.Fold(strings.TrimSpace(search))
	infos = slices.DeleteFunc(infos, func(info broker.Info) bool {
		return kind != "" && schema.Kind(info.Kind) != kind || !strings.Contains(info.Path.Key(), search)
	})
	summary.Matches, summary.Rows = len(infos), []schema.SummaryRow{}
	for _, info := range Fullest(infos, schema.MaxSummaryRows) {
		row := schema.SummaryRow{Path: info.Path.String(), Kind: schema.Kind(info.Kind)}
		AddFigures(&row.Figures, info)
		summary.Rows = append(summary.Rows, row)
	}
	return summary, nil
}

// branch is list, but does not go through the whole namespace for a single entity.
func (o Operator) branch(ctx context.Context, under string) ([]broker.Info, error) {
	entity, err := o.find(ctx, "", under)
	if err != nil {
		entities, err := o.list(ctx, "", under)
		if err != nil {
			return nil, err
		}
		return broker.Describe(entities)
	}
	info, err := entity.Info()
	if err != nil {
		return nil, err
	}
	subscriptions, err := entity.Subscriptions()
	return append([]broker.Info{info}, subscriptions...), err
}

// AddFigures adds an entity's figures to sum.
func AddFigures(sum *schema.Figures, info *broker.Info) {
	c := info.Counts
	if info.Kind == broker.Hub {
		sum.Events += int64(c.Active)
	} else {
		sum.Active += int64(c.Active)
	}
	// A topic's size includes its subscriptions'.
	if info.Kind != broker.Subscription || sum.Entities == 0 {
		sum.Bytes += c.Bytes
	}
	sum.Entities++
	sum.Scheduled += int64(c.Scheduled)
	sum.DeadLetters += int64(c.DeadLetters + c.TransferDeadLetters)
	sum.Receivers += int64(c.Receivers)
	sum.Sent += info.Counters.Sent
	sum.Completed += info.Counters.Completed
}

// Fullest returns up to count entities: those with most messages, then the busiest,
// then in the order given.
func Fullest(infos []broker.Info, count int) []*broker.Info {
	ranked := make([]*broker.Info, len(infos))
	for i := range infos {
		ranked[i] = &infos[i]
	}
	slices.SortStableFunc(ranked, func(a, b *broker.Info) int {
		return cmp.Or(cmp.Compare(b.Counts.Total(), a.Counts.Total()), cmp.Compare(b.Counters.Sent, a.Counters.Sent))
	})
	return ranked[:min(count, len(ranked))]
}
