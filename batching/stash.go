package batching

// Stash keeps the bytes of a huge unit's items lightly compressed, until the buffer takes them. A record's
// expansion has a limit, but its items for all destinations can be several times that. The zero value is empty.
type Stash struct{ spool *Part }

// Put takes an item's Data. In the unit's Items, stashed items must come after the others, in the order of these calls.
// The unit may leave any of them out.
func (s *Stash) Put(item *Item) {
	if s.spool == nil {
		s.spool = NewPart(PartOptions{})
	}
	s.spool.Add(0, Item{Data: item.Data})
	item.Data = nil
	item.stashed = s.spool.Objects[0].Items
}

func (s *Stash) inUse() bool { return s.spool != nil }

// drain visits the items with their Data, which is valid until visit returns. It frees the stash as it goes.
func (s *Stash) drain(items []Item, visit func(*Item)) {
	s.each(items, visit, func(r *run) { r.packed = nil })
}

// each visits the items as drain does, but frees nothing. It calls passed for each run that it is done with.
func (s *Stash) each(items []Item, visit func(*Item), passed func(*run)) {
	var place int
	var item Item
	visitThrough := func(_ int, data []byte) error {
		place++
		for ; len(items) > 0 && items[0].stashed <= place; items = items[1:] {
			item = items[0]
			if item.stashed == place {
				item.Data = data
			}
			visit(&item)
		}
		return nil
	}
	s.spool.Finish()
	for _, r := range s.spool.Objects[0].runs {
		one := Object{part: s.spool, runs: []*run{r}}
		if err := one.Each(visitThrough); err != nil {
			panic(err) // the bytes never left memory
		}
		passed(r)
	}
}
