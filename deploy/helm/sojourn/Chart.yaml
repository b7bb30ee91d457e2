apiVersion: v2
name: sojourn
description: Workers and the HTTP service for one Sojourn app. Temporal and the bucket are yours to provide.
type: application
version: 0.1.0
appVersion: "0.1.0"
