extends:
  - recommended-strict
rules:
  info-license: off
  tag-description: off
