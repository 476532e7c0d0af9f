package main

import (
	"path/filepath"
	"strings"

	"s3-loader/checkpoint"
	"s3-loader/config"
	"s3-loader/sink/iceberg/catalog"
)

// destinations are the good path and table, as the lease table knows them.
func (w wiring) destinations(out *outputs) (destinations []checkpoint.Destination) {
	if out.goodPath != nil {
		destinations = append(destinations, checkpoint.Destination{
			Name: out.objects.Location().String(), HasStored: out.goodPath.HasStored,
		})
	}
	if t := out.goodTable; t != nil {
		destinations = append(destinations, checkpoint.Destination{
			Name: checkpoint.TableName(t.name, catalogName(w.cfg.Iceberg.Catalog)), HasStored: t.sink.HasStored, Coverage: t.sink.Coverage,
		})
	}
	return destinations
}

// catalogName leaves out what can change while the tables stay the same, such as the server's address.
func catalogName(settings config.Catalog) string {
	place := strings.TrimRight(settings.Warehouse, "/")
	switch catalog.Type(settings.Type) {
	case catalog.Glue:
		place = "" // its warehouse only says where new tables go
	case catalog.Local:
		if absolute, err := filepath.Abs(place); err == nil {
			place = absolute
		}
	}
	return strings.TrimSpace(string(settings.Type) + " " + place)
}
