/**:
  ros__parameters:
    streams: [blocked]
    stream:
      blocked:
        task: watch
        prompt: Is a person or an obstacle right in front of the camera?
        rate_hz: 4
        priority: 1
        max_result_age_sec: 2
