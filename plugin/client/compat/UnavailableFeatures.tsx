import type { Translate } from '../format.ts'
import { FEATURES, findMissingExports } from './features.ts'

/** Names each feature that this host cannot display. It uses plain elements, so it can stand in for the whole page. */
export function UnavailableFeatures({ t }: { t: Translate }) {
  return FEATURES.map((feature) => {
    const names = findMissingExports(feature).join(t('comma'))
    if (!names) return null
    return (
      <p key={feature} className="custodian-unavailable" role="status">
        {t('unavailable', { feature: t(`feature.${feature}`), names })}
      </p>
    )
  })
}
